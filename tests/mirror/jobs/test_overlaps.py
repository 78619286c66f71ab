"""A rename or a retire waits for a running move, and a move for them."""

import itertools
import shutil

import pytest

from gitmeta_format.names import ChannelName
from gitmeta_mirror.jobs.check import check_all
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.jobs.retire import retire_channel
from tests.model.overlap import overlapping
from tests.support.fleet import Fleet
from tests.support.server import Server

CHANGES = {
    "retire": lambda data: retire_channel(data, ChannelName("r", "apps")),
    "rename the channel": lambda data: rename(data, "r/os", "r/base"),
    "rename the release": lambda data: rename(data, "r", "s"),
}


@pytest.mark.parametrize("move_first", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_both_take_effect_wherever_they_meet(server, tmp_path, change, move_first):
    start = Fleet(server, tmp_path / "upstream")
    server.configure("[releases.r.defaults]\nkeep_packages = true\n")
    start.publish("os", "kernel-1", "zip-1"), start.publish("apps", "vim-1")
    start.tag(), start.hold("kernel")
    start.publish("os", "kernel-2", "zip-2"), start.publish("apps", "vim-2")
    for point in itertools.takewhile(lambda n: n < 40, (n * n for n in itertools.count())):
        fleet = Fleet(Server(shutil.copytree(server.data, tmp_path / str(point))), start.folder)
        commands = [fleet.tag, lambda fleet=fleet: CHANGES[change](fleet.data)]
        overlapping(*(commands if move_first else commands[::-1]), point)
        assert fleet.listed() == ["kernel-1", *["vim-2"] * (change != "retire"), "zip-2"]
        assert [problem for _, report in check_all(fleet.data) for problem in report.problems] == []
        assert len(list(fleet.server.data.glob("releases/[!.]*"))) == 1
