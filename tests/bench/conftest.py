import shutil

import pytest

from gitmeta_bench.inputs.folder import read_folder
from gitmeta_bench.inputs.generator import generate
from gitmeta_bench.rpms import build_rpm, createrepo
from gitmeta_format.repomd import DNF_TYPES

from .helpers import TINY, noise


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Eight generated snapshots."""
    return generate(TINY, 0, 8, DNF_TYPES, tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def with_rpms(tmp_path_factory):
    """Two snapshots from createrepo_c. One package stays, and one gains a few bytes."""
    folder = tmp_path_factory.mktemp("rpms")
    steady = build_rpm(folder / "1", "steady", "1")
    shutil.copytree(steady.parent, folder / "2")
    for version in "12":
        files = {"/usr/share/blob/data": noise(60_000) + version.encode() * 50}
        build_rpm(folder / version, "blob", version, files=files)
        createrepo(folder / version)
    return read_folder(folder, None, DNF_TYPES)
