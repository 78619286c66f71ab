"""Real repodata comes back byte for byte."""

import hashlib

import pytest

from gitmeta_client.cli import main
from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.jobs.retire import retire
from gitmeta_mirror.repos.export import export
from tests.support import repos
from tests.support.syncing import NAME, exported, sync_from

pytestmark = pytest.mark.corpus


def cases(quick, slow):
    return [*quick.split(), *(pytest.param(name, marks=pytest.mark.slow) for name in slow.split())]


SERIES = cases(
    "azurelinux-extra nvidia-container-el7 photon-php", "arrjay-el7 epel8 fluidity-el7 trivy-el7"
)


def digests(folder):
    return {
        type: hashlib.sha256(data).hexdigest() for type, data in repos.read_repo(folder).items()
    }


def round_trip(data, folder, out):
    snapshot = sync_from(data, folder, allow_rollback=True).snapshot
    channel = data.channel(NAME)
    export(channel, snapshot, out)
    assert channel.tree(snapshot).repomd.raw == (folder / "repodata/repomd.xml").read_bytes()
    assert digests(out) == digests(folder), folder


def assert_pulled(server, folder, out):
    assert main(["pull", server.source(), str(out)]) == 0
    assert digests(out) == digests(folder), folder


@pytest.mark.parametrize("name", SERIES)
def test_every_snapshot_of_a_series(corpus, server, data, tmp_path, name):
    folders = sorted((corpus / "series" / name).glob("[0-9]*"))
    for folder in folders:
        round_trip(data, folder, tmp_path / "export")
    assert data.channel(NAME).latest.sequence == len(folders)
    assert_pulled(server.start(), folders[-1], tmp_path / "pull")


@pytest.mark.parametrize("kind", cases("single", "large"))
def test_every_repository(corpus, server, data, tmp_path, kind):
    server.start()
    for folder in sorted((corpus / kind).iterdir()):
        round_trip(data, folder, tmp_path / folder.name)
        assert_pulled(server, folder, tmp_path / f"{folder.name}-pull")
        retire(data, "r")


def test_broken_but_loaded_by_dnf(corpus, data):
    sync_from(data, corpus / "broken/suse-susedata")
    assert exported(data) == repos.read_repo(corpus / "broken/suse-susedata")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hawkey-xmlbase", "the xml:base 'disagree', which is no URL"),
        ("libdnf-sqlite-only", "lists no primary"),
        ("obs-2008", "lists filelists, which is absent"),
        ("opensuse-11.0-update", "lists filelists, which is absent"),
    ],
)
def test_broken_and_refused_by_dnf(corpus, data, name, cause):
    with pytest.raises(GitmetaError, match=cause):
        sync_from(data, corpus / "broken" / name)
    assert data.channels() == []
