"""Syncing and exporting in this process. Unlike the rest of this folder, it needs Python 3.11."""

import tempfile
from pathlib import Path

from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.repos.export import export
from gitmeta_mirror.settings import validate_settings
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support import repos

NAME = ChannelName("r", "c")


def sync_from(data, source, static=False, **options):
    return sync(data, NAME, SyncOptions(str(source), static=static, **options))


def sync_day(data, day, packages=200, **options):
    with tempfile.TemporaryDirectory() as folder:
        repos.write_repo(folder, repos.on_day(day, packages), timestamp=100 + day)
        return sync_from(data, folder, **options)


def sync_with(data, limits=None, **channel):
    """Sync a channel that has these settings."""
    tables = {"channels": {str(NAME): channel}, "limits": limits or {}}
    return sync(
        Data(data.folder, validate_settings(tables, "test")), NAME, SyncOptions(static=False)
    )


def exported(data, snapshot=None):
    channel = data.channel(NAME)
    with tempfile.TemporaryDirectory() as folder:
        export(channel, snapshot or channel.latest, Path(folder))
        return repos.read_repo(folder)
