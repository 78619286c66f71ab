"""`publish` removes nothing that it should keep, and copies nothing that is private."""

import shutil

import pytest

from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import open_data
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.static.publish import channels_with, publish
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support.repos import on_day, write_repo
from tests.support.syncing import NAME, sync_day


def names(site):
    return {path.relative_to(site) for path in site.rglob("*") if path.is_file()}


@pytest.fixture
def site(data, tmp_path):
    sync_day(data, 0, packages=20, static=True)
    publish(data, tmp_path / "site")
    return tmp_path / "site"


@pytest.mark.parametrize("lost", ["static", "static/c/core/packs", "static/c/files/at"])
def test_lost_static_files_are_made_again(data, site, lost):
    before = names(site)
    shutil.rmtree(data.release("r").folder / lost)
    assert publish(data, site).removed == 0
    assert names(site) == before


@pytest.mark.parametrize("lost", ["refs/heads/c", "HEAD"])
def test_a_channel_that_cannot_be_read_stays_on_the_site(data, site, lost):
    before = names(site)
    (data.release("r").git_dir / lost).unlink()
    with pytest.raises(GitmetaError):
        publish(data, site)
    assert names(site) == before


def test_a_release_stays_private_when_config_is_forgotten(data, site, tmp_path):
    config = tmp_path / "elsewhere.toml"
    config.write_text('[releases.r]\ntokens = ["t"]\n')
    open_data(data.folder, config)
    assert publish(open_data(data.folder), site).withheld == ["r"]
    assert not list(site.glob("git/*"))
    config.unlink()
    assert publish(open_data(data.folder), site).withheld == ["r"]
    sync(data, parse_channel("other/c"), SyncOptions(str(write_repo(tmp_path / "up", on_day(0)))))
    with pytest.raises(UsageError, match="give --config"):
        publish(open_data(data.folder), site)


def test_the_urls_of_a_former_name_go_on(data, site):
    rename(data, "r/c", "r/d")
    sync_day(data, 1, packages=20, static=True)
    publish(data, site)
    old, new = (site / "git/r.git/static" / name for name in "cd")
    assert names(old) == names(new)
    assert channels_with(data, data.channel(NAME).latest.repomd) == [("r", "d")]
    assert b"sequence 2" in (old / "core/head").read_bytes()
