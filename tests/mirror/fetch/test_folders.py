"""Folders as upstreams: half copied, nested, edited by hand, and not to be shown."""

import os
import shutil
import subprocess
import sysconfig

import pytest

from gitmeta_bench.rpms import build_rpm
from gitmeta_format.errors import GitmetaError, Missing, UsageError
from gitmeta_format.text import hide_paths
from gitmeta_mirror.store.status import read_status
from gitmeta_service.app import create_app
from tests.support import repos
from tests.support.repos import write_repo
from tests.support.syncing import NAME, exported, sync_from, sync_with

FILES = repos.on_day(0, 5)


@pytest.fixture(scope="module")
def rpms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rpms")
    build_rpm(folder, "hello", "1")
    return folder


@pytest.fixture
def folder(rpms, tmp_path):
    return shutil.copytree(rpms, tmp_path / "upstream")


def tool(name, *args):
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    subprocess.run([shutil.which(name, path=path), *args], check=True, capture_output=True)


def test_repodata_that_arrives_after_the_rpms_is_no_rollback(data, folder):
    sync_from(data, folder)
    write_repo(folder, FILES, timestamp=20)
    assert (sync_from(data, folder).state, exported(data)) == ("new", FILES)
    write_repo(folder, repos.on_day(1, 5), timestamp=10)
    assert sync_from(data, folder).state == "behind"


@pytest.mark.parametrize("sign", ["repodata", ".repodata", "Packages/.~tmp~", ".b-1.rpm.Xa81Qz"])
def test_a_folder_that_is_being_copied_gets_no_snapshot(data, folder, sign):
    (folder / sign).mkdir(parents=True)
    with pytest.raises(Missing, match="still being copied"):
        sync_from(data, folder)
    assert data.channels() == []


def test_a_folder_that_loses_its_repodata_is_indexed_only_on_request(data, folder):
    sync_from(data, write_repo(folder, FILES))
    shutil.rmtree(folder / "repodata")
    with pytest.raises(Missing, match="has lost its repodata"):
        sync_from(data, folder)
    assert exported(data) == FILES
    assert sync_from(data, folder, allow_rollback=True).snapshot.packages == 1
    assert sync_from(data, folder).state == "unchanged"


def test_a_tree_is_not_merged_into_one_channel(data, folder):
    write_repo(folder / "9/BaseOS", FILES)
    with pytest.raises(UsageError, match=r"has one in 9/BaseOS;.*`gitmeta tree`"):
        sync_from(data, folder)


@pytest.mark.parametrize("saw_the_first", [True, False])
def test_removing_the_newest_record_is_no_rollback(data, tmp_path, saw_the_first):
    folder, extra = write_repo(tmp_path / "repo", FILES), tmp_path / "extra.xml"
    extra.write_text("<extra/>")

    def modify(*args):
        tool("modifyrepo_c", *args, folder / "repodata")

    modify(extra)
    modify("--remove", "extra")
    lagging = shutil.copytree(folder, tmp_path / "lagging")
    if saw_the_first:
        sync_from(data, folder)
    modify(extra)
    sync_from(data, folder)
    if saw_the_first:
        assert sync_from(data, lagging).state == "behind"
    modify("--remove", "extra")
    assert (sync_from(data, folder).state, exported(data)) == ("new", FILES)


@pytest.mark.parametrize(
    "location",
    [
        "me:s3cret@127.0.0.1:1/repo",
        "127.0.0.1:1/repo?token=s3cret",
        "//me:s3cret@127.0.0.1:1/repo",
        "https:/me:s3/cret@127.0.0.1:1/repo",
        "http//127.0.0.1:1/?s3cret",
    ],
)
@pytest.mark.parametrize("key", ["baseurl", "metalink", "gpgkey"])
def test_a_url_without_its_scheme_shows_no_secret(data, tmp_path, key, location):
    others = {"baseurl": str(write_repo(tmp_path, FILES))} if key == "gpgkey" else {}
    with pytest.raises(UsageError, match="a URL starts with http") as error:
        sync_with(data, **{key: location}, **others)
    status = read_status(data.release("r").channel("c"))
    assert "cret" not in f"{error.value}{status}"


@pytest.mark.parametrize("fault", ["gone", "damaged", "older", "key"])
def test_a_failing_folder_is_named_to_the_admin_and_not_to_the_public(data, tmp_path, fault):
    folder = write_repo(tmp_path / "top secret/hidden place", FILES, timestamp=20)
    sync_with(data, baseurl=str(folder))
    write_repo(folder, repos.on_day(1, 5), timestamp=10 if fault == "older" else 30)
    repos.file_of(folder, "primary").write_text("damaged")
    if fault == "gone":
        shutil.rmtree(folder)
    keys = [str(folder.parent / "key")] if fault == "key" else []
    try:
        told = sync_with(data, baseurl=str(folder), gpgkey=keys).warnings[0]
    except GitmetaError as error:
        told = str(error)
    assert str(tmp_path) in told
    assert read_status(data.channel(NAME)).error
    client = create_app(data).test_client()
    shown = "".join(client.get(url).text for url in ("/", "/api/v1/releases/r/channels/c"))
    assert [word for word in (tmp_path.name, "secret", "hidden place") if word in shown] == []


def test_hiding_paths_leaves_urls_alone():
    text = "http://h/srv/a/b.xml: HTTP 404; '/srv/a/b.xml' and file:///srv/c/d; r/c"
    assert hide_paths(text) == "http://h/srv/a/b.xml: HTTP 404; '.../b.xml' and .../d; r/c"
