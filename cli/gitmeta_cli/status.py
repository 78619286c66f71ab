"""The command that shows how every channel is doing."""

import contextlib
import json
import time
from dataclasses import replace

import click

from gitmeta_cli.options import pass_data, release_or_channel
from gitmeta_format.errors import GitmetaError, NotFound
from gitmeta_format.names import ChannelName
from gitmeta_format.text import human_age, printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.states import ChannelState, channel_states
from gitmeta_mirror.repos.kept_packages import incomplete_problems


@click.command("status")
@click.argument("name", required=False, type=release_or_channel)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@pass_data
def status_command(data: Data, name: ChannelName | str | None, as_json: bool) -> None:
    """List all channels, or those of NAME (RELEASE[/CHANNEL]), with state and last error."""
    states = [s for s in channel_states(data, locks=True) if name in (None, s.name, s.name.release)]
    states = [_with_incomplete_tags(data, state) for state in states]
    if name and not states:
        raise NotFound(f"there is no channel or release {name}")
    if as_json:
        click.echo(json.dumps(list(map(_as_json, states)), indent=2))
    elif states:
        _print_table([("CHANNEL", "STATE", "SNAPSHOTS", "CHECKED", "ERROR"), *map(_as_row, states)])
    else:
        click.echo(f"{data.folder} holds no channel, and the settings list none")


def _with_incomplete_tags(data: Data, state: ChannelState) -> ChannelState:
    """Add the tags that lack RPMs.

    Counting RPMs takes too long for the service's status, so only this command does it.
    """
    with contextlib.suppress(GitmetaError):  # then the state has the cause already
        if problems := incomplete_problems(data, data.channel(state.name)):
            return replace(state, error="; ".join(filter(None, [state.error, problems[0]])))
    return state


def _as_json(state: ChannelState) -> dict[str, object]:
    return {
        "name": str(state.name),
        "state": state.state,
        "snapshots": state.head.sequence if state.head else 0,
        "latest": state.head.id if state.head else None,
        "checked": state.status.checked or None,
        "attempted": state.status.attempted or None,
        "error": state.error,
        "misses": state.misses._asdict(),
    }


def _as_row(state: ChannelState) -> tuple[str, ...]:
    checked = state.status.checked
    return (
        str(state.name),
        state.state,
        str(state.head.sequence if state.head else 0),
        f"{human_age(time.time() - checked)} ago" if checked else "never",
        printable(state.error or ""),
    )


def _print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


COMMANDS = [status_command]
