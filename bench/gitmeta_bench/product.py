"""How the harness drives gitmeta itself. A run has one release, in its own data folder."""

from datetime import UTC, datetime
from pathlib import Path

from gitmeta_bench.series import Snapshot
from gitmeta_bench.tools import Command, script
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.sync import SyncOptions
from gitmeta_mirror.sync import sync as sync_channel

CHANNEL = ChannelName("bench", "main")
GIT_PATH = f"/git/{CHANNEL.release}.git"
API_PATH = f"/api/v1/releases/{CHANNEL.release}/channels/{CHANNEL.channel}"

_LATEST_TIME = 4_000_000_000


def channel_url(server_url: str, channel: str = CHANNEL.channel) -> str:
    return f"{server_url}{GIT_PATH}#{channel}"


def command(data: Path, *args: str | Path) -> Command:
    return [script("gitmeta"), "--data", data, *args]


def sync_command(data: Path, snapshot: Snapshot, *, static: bool) -> Command:
    options = [] if static else ["--no-static"]
    return command(data, "sync", str(CHANNEL), "--from", snapshot.folder, *options)


def sync(
    data: Path, snapshot: Snapshot, *, static: bool = True, channel: str = CHANNEL.channel
) -> None:
    """The series says what is newest, whatever the timestamps. Fixed dates make fixed ids."""
    date = datetime.fromtimestamp(min(max(snapshot.repomd.timestamp, 1), _LATEST_TIME), UTC)
    options = SyncOptions(str(snapshot.folder), date, allow_rollback=True, static=static)
    sync_channel(Data(data), CHANNEL._replace(channel=channel), options)


def git_folder(data: Path) -> Path:
    return Data(data).release(CHANNEL.release).git_dir


def static_folder(data: Path) -> Path:
    return Data(data).release(CHANNEL.release).static


def pull_command(server_url: str, out: Path, types: tuple[str, ...], transport: str) -> Command:
    options = ["--types", ",".join(types), "--transport", transport]
    return [script("gitmeta-client"), "pull", channel_url(server_url), out, *options]
