"""Holds and picks on real repodata give files that other tools read, with the expected packages."""

import createrepo_c
import pytest

from gitmeta_format.names import ChannelName
from gitmeta_mirror.fleet.holds import is_held
from gitmeta_mirror.fleet.operations import Lift
from gitmeta_mirror.repos.export import export
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support import repos

pytestmark = [pytest.mark.corpus, pytest.mark.slow]


def take(fleet, folder):
    options = SyncOptions(str(folder), allow_rollback=True, static=False)
    sync(fleet.data, ChannelName("r", "c"), options)


def packages(fleet, selector):
    """Each package's name by its pkgid. Any package that filelists or other has is among them."""
    out = fleet.folder / selector
    export(fleet.release.channel("c"), fleet.at(selector)["c"], out)
    found = {}
    for type in {"primary", "filelists", "other"} & repos.read_repomd(out).records.keys():
        listed = []
        getattr(createrepo_c, f"xml_parse_{type}")(
            str(repos.file_of(out, type)), pkgcb=listed.append
        )
        found[type] = {package.pkgId: package.name for package in listed}
    assert all(each.keys() <= found["primary"].keys() for each in found.values())
    return found["primary"]


def hold_and_pick(fleet, first, last):
    take(fleet, first)
    fleet.tag()
    take(fleet, last)
    old, new = packages(fleet, "prod"), packages(fleet, "latest")
    changed = sorted({name for _, name in old.items() ^ new.items()})
    held = changed[::2][:30]
    fleet.hold(*held)
    fleet.tag(allow_broken=True)
    got = packages(fleet, "prod")
    assert {id for id in got if is_held(got[id], held)} == {id for id in old if old[id] in held}
    modular = "modules" in repos.read_repomd(fleet.folder / "prod").records
    assert modular or {id for id in got if got[id] not in held} == {
        id for id in new if new[id] not in held
    }

    fleet.do(Lift("prod", held))
    for name in [name for name in held if name in new.values()][:1]:
        fleet.pick(packages=[name], allow_broken=True)
        picked = packages(fleet, "prod")
        assert name in picked.values()
        assert picked.keys() <= old.keys() | new.keys()


@pytest.mark.parametrize(
    "name", ["arrjay-el7", "azurelinux-extra", "epel8", "fluidity-el7", "photon-php", "trivy-el7"]
)
def test_along_a_series(fleet, corpus, name):
    first, *_, last = sorted((corpus / "series" / name).glob("*/repodata"))
    hold_and_pick(fleet, first.parent, last.parent)


@pytest.mark.parametrize(
    "name",
    [
        "crc-filelists-ext",
        "crc-md5",
        "crc-zck-all",
        "libdnf-modules",
        "libdnf-uncompressed",
        "librepo-all-types",
        "pulp-epel-updateinfo",
        "pulp-mixed-checksums",
        "suse-rmt-deltainfo",
    ],
)
def test_between_repositories_of_different_tools(fleet, corpus, name):
    hold_and_pick(fleet, corpus / "single" / name, corpus / "single/pulp-zoo")
