"""What the fleet commands print, and what they refuse."""

import configparser
import shlex

import pytest
from click.testing import CliRunner

from gitmeta_cli.main import gitmeta
from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.store.tags import live_tags
from tests.support.fleet import Fleet
from tests.support.tags import all_refs


@pytest.fixture
def fleet(server, tmp_path):
    fleet = Fleet(server, tmp_path / "upstream")
    fleet.publish("os", "kernel-1", "zip-1")
    fleet.publish("apps", "web-1")
    fleet.tag()
    return fleet


def run(fleet, line):
    """The command's output, or its error."""
    args = ["--data", str(fleet.server.data), *shlex.split(line)]
    result = CliRunner().invoke(gitmeta, args, env={"SUDO_USER": "ada"})
    assert isinstance(result.exception, (type(None), SystemExit, GitmetaError))
    return f"error: {result.exception} {result.output}" if result.exit_code else result.stdout


def test_a_release_shows_its_holds_its_picks_and_who_moved_it(fleet):
    fleet.publish("apps", "web-2")
    assert "holds kernel-1-1.noarch" in run(fleet, "hold r prod 'kernel*'")
    assert "changed nothing" in run(fleet, "pick r prod --package web --dry-run")
    assert "(curated)" in run(fleet, "pick r prod --package web -m urgent")
    assert run(fleet, "hold r prod") == "kernel*\n"
    assert all(text in run(fleet, "tag r") for text in ("holds kernel*", "picks web"))
    newest = run(fleet, "tag r prod --moves").splitlines()[0]
    assert all(text in newest for text in ("Pick web", "ada", "urgent"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tag nope prod latest", "no release nope"),
        ("tag r move-0123456789abcdef latest", "not a valid tag name"),
        ("tag r prod prod~9", "no snapshot for prod~9"),
        ("tag r prod prod~-1", "not a valid tag name"),
        ("tag r nope --delete", "has no tag nope"),
        ("hold r nope zip", "has no tag nope"),
        ("hold r/os prod zip", "not a valid release name"),
        ("pick r prod", "give --advisory or --package"),
        ("pick r prod --advisory ''", "name an advisory"),
        ("pick r prod --package zip --from 1999-01-01", "no snapshot for 1999-01-01"),
        ("lock r", "give --url"),
        ("lock r --url 'http://h\ngpgcheck=0'", "plain http"),
        ("lock r --url http://h --channel 'x*'", "matches no channel"),
        ("bundle load /dev/null", "there is no file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(fleet, line, cause):
    refs, said = all_refs(fleet.release), run(fleet, line)
    assert said.startswith("error: ")
    assert cause in said
    assert all_refs(fleet.release) == refs


def test_a_lock_names_exact_snapshots_and_keeps_their_rpms_or_fails(fleet):
    (fleet.folder / "apps/web-1-1.noarch.rpm").unlink()
    assert "for lack of web-1-1.noarch" in run(fleet, "lock r --url http://h/")
    assert list(live_tags(fleet.release)) == ["prod"]

    text = run(fleet, "lock r --at prod --url http://h/ --channel 'o*'")
    parser = configparser.ConfigParser()
    parser.read_string(text)
    baseurls = {name: parser[name]["baseurl"] for name in parser.sections()}
    assert baseurls == {"r-os": f"http://h/repos/r/os/{fleet.at()['os'].id}/"}
    assert run(fleet, "lock r --url http://h --channel os") == text
    (lock,) = live_tags(fleet.release).keys() - {"prod"}
    assert lock in text
    assert len(list(fleet.release.folder.glob("packages/*/*/*.rpm"))) == 2
