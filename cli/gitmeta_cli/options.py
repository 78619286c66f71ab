"""Arguments that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gitmeta_cli.output import warn
from gitmeta_format.errors import UsageError
from gitmeta_format.names import ChannelName, check_name, parse_channel
from gitmeta_mirror.data import SETTINGS_FILE, Data, open_data
from gitmeta_mirror.jobs.checksettings import settings_warnings

Command = Callable[..., Any]

_DEFAULT_DATA = Path("gitmeta-data")


def _remember(context: click.Context, option: click.Parameter, value: Path | None) -> None:
    # The environment may not overrule a flag given before the command's name.
    from_flag = (
        context.get_parameter_source(option.name or "") == click.core.ParameterSource.COMMANDLINE
    )
    if value and (from_flag or option.name not in context.meta):
        context.meta[option.name or ""] = value


def data_options(command: Command) -> Command:
    """--data and --config, which may stand before or after the command's name."""
    for flag, help in (
        ("config", "The settings file.  [default: gitmeta.toml in the data folder]"),
        ("data", f"The server's data folder.  [default: {_DEFAULT_DATA}]"),
    ):
        command = click.option(
            f"--{flag}",
            type=click.Path(path_type=Path, file_okay=flag == "config", dir_okay=flag == "data"),
            envvar=f"GITMETA_{flag.upper()}",
            show_envvar=True,
            expose_value=False,
            callback=_remember,
            help=help,
        )(command)
    return command


def data_paths() -> tuple[Path, Path | None]:
    """The data folder, and the settings file if one was named."""
    meta = click.get_current_context().meta
    return meta.get("data", _DEFAULT_DATA), meta.get("config")


def _config_warnings(data: Data) -> list[str]:
    """Say which settings apply, if --config was given last time and is not now."""
    if data_paths()[1]:
        return []
    if data.settings_file != data.folder / SETTINGS_FILE:
        return [f"using {data.settings_file}, which was last given as --config"]
    last = data.last_config()
    return [f"not using {last}, which was last given as --config"] if last else []


def pass_data(command: Command) -> Command:
    """Give the command the opened data folder as its first argument."""

    @functools.wraps(command)
    def with_data(*args: Any, **kwargs: Any) -> Any:
        data = open_data(*data_paths())
        for warning in (*_config_warnings(data), *settings_warnings(data)):
            warn(warning)
        return command(data, *args, **kwargs)

    return data_options(with_data)


def channel_name(text: str) -> ChannelName:
    """Parse an argument that is RELEASE/CHANNEL."""
    try:
        return parse_channel(text)
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def release_or_channel(text: str) -> ChannelName | str:
    """Parse an argument that is RELEASE or RELEASE/CHANNEL."""
    try:
        return parse_channel(text) if "/" in text else check_name(text, "release")
    except UsageError as error:
        raise click.BadParameter(str(error)) from None
