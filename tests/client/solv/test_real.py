"""Patched caches equal fresh ones on real repodata."""

import random

import pytest

from gitmeta_format import shards
from tests.client.solv.machine import ALL, Machine
from tests.support import repos

pytestmark = [pytest.mark.slow, pytest.mark.corpus]

SERIES = (
    *("arrjay-el7", "azurelinux-extra", "epel8", "fluidity-el7"),
    *("nvidia-container-el7", "photon-php", "trivy-el7"),
)
WHOLE = (
    *("large/centos7-dvd", "large/cs9-appstream", "large/rhel6-server"),
    *("single/libdnf-modules", "single/pulp-zoo"),
)
# What real repositories do that gitmeta leaves to dnf.
KNOWN_REASONS = (
    "too much has changed",
    "the XML has no records",
    "primary was not patched",
    "not every package has a checksum of its own",
    "a package's list has changed, and its checksum has not",  # another generator took over
)


def plain(path):
    return repos.DECOMPRESS.get(path.suffix, bytes)(path.read_bytes())


def content_of(folder):
    records = repos.read_repomd(folder).records
    return {type: plain(folder / records[type].href) for type in ALL if type in records}


@pytest.mark.parametrize("name", SERIES)
def test_every_step_of_a_series(tmp_path, corpus, name):
    first, *later = sorted(path for path in (corpus / "series" / name).iterdir() if path.is_dir())
    machine = Machine(tmp_path).start(content_of(first))
    outcomes = [machine.update(content_of(folder)) for folder in later]
    assert {reason for each in outcomes for reason in each.skipped.values()} <= set(KNOWN_REASONS)
    assert sum("primary" in each.types for each in outcomes) > len(outcomes) / 2


def thinned(content, seed):
    """The repository without some of its packages and advisories."""

    def thin(type, xml):
        *records, last = shards.records(type, xml)
        pick = random.Random(seed)  # primary and filelists lose the same positions
        head = xml[: xml.index((records or [last])[0])]
        return b"".join([head, *(each for each in records if pick.random() > 0.05), last])

    return {type: thin(type, xml) for type, xml in content.items()}


@pytest.mark.parametrize("name", WHOLE)
def test_records_of_a_real_repository_come_and_go(tmp_path, corpus, name):
    content = content_of(corpus / name)
    machine = Machine(tmp_path).start(thinned(content, 0))
    for seed in (1, 2):
        patched = machine.update(thinned(content, seed))
        assert patched.types == tuple(content), patched


@pytest.mark.parametrize(
    "pattern", ["loose/epel8-updateinfo*", "single/pulp-epel-updateinfo/repodata/*updateinfo*"]
)
def test_real_advisories_come_and_go(tmp_path, corpus, pattern):
    updateinfo = plain(next(corpus.glob(pattern)))
    content = {"primary": repos.on_day(0)["primary"], "updateinfo": updateinfo}
    machine = Machine(tmp_path).start(thinned(content, 0))
    assert machine.update(thinned(content, 1)).types == tuple(content)
