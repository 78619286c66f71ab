"""What an update of real repodata costs over smart HTTP. The harness measures the static packs."""

import hashlib
import random
import re

import pytest

from gitmeta_client.pull import pull
from gitmeta_client.request import Request
from gitmeta_client.source import parse_source
from gitmeta_mirror.jobs import upkeep
from tests.support import repos
from tests.support.syncing import sync_from

pytestmark = pytest.mark.corpus


@pytest.fixture
def update_bytes(server, data, tmp_path, monkeypatch):
    """Both directions, with headers, for each snapshot after the first."""
    monkeypatch.setattr(upkeep, "needs_repack", lambda _: False)

    def measure(folders, *types):
        source, out, sizes = parse_source(server.start().source()), tmp_path / "out", []
        for folder in folders:
            sync_from(data, folder)
            sizes.append(pull(Request(out, out / "store", (source,), types)).fetched_bytes)
        assert repos.read_repo(out).items() <= repos.read_repo(folder).items()
        return sizes[1:]

    return measure


@pytest.mark.slow
def test_epel8(corpus, update_bytes):
    sizes = update_bytes(sorted(corpus.glob("series/epel8/0*")), "primary")
    assert 1000 < sum(sizes) / len(sizes) <= 8000


def test_thirty_rebuilt_packages_with_filelists(corpus, update_bytes, tmp_path):
    old = repos.read_repo(corpus / "large/centos7-dvd")
    old = {type: old[type] for type in ("primary", "filelists")}
    pkgids = re.findall(rb'<package pkgid="(\w+)"', old["filelists"])
    rebuilt = set(random.Random(1).sample(pkgids, 30))

    def rebuild(match):
        record, pkgid = match[0], re.search(rb"[0-9a-f]{64}", match[0])[0]
        if pkgid not in rebuilt:
            return record
        release = re.search(rb' rel="([^"]*)"', record)[1]
        record = record.replace(pkgid, hashlib.sha256(pkgid).hexdigest().encode())
        record = re.sub(rb'(file|build)="\d+"', rb'\1="1800000000"', record)
        return record.replace(release, release + b".1")

    new = {t: re.sub(rb"(?s)<package .*?</package>", rebuild, text) for t, text in old.items()}
    folders = [
        repos.write_repo(tmp_path / str(time), files, timestamp=time, suffix="")
        for time, files in enumerate((old, new))
    ]
    (size,) = update_bytes(folders, "primary", "filelists")
    assert 3000 < size <= 25_000
