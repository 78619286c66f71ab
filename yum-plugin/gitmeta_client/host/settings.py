"""The plugin's settings: the [main] section of gitmeta.conf."""

import re
from pathlib import Path
from typing import Callable, Dict, Iterable, NamedTuple

from gitmeta_client.network import Network
from gitmeta_format.errors import UsageError
from gitmeta_format.repofile import ini_line, parse_flag, read_ini
from gitmeta_format.text import parse_seconds, read_text

SETTINGS_FILE = "gitmeta.conf"


class Settings(NamedTuple):
    enabled: bool = True  # dnf's own key: whether the plugin is loaded at all
    always: bool = False
    server: str = ""
    timeout: float = Network().timeout
    minrate: int = Network().minrate
    max_age: float = 2 * 86400.0
    keep_unused: float = 45 * 86400.0


def _parse_server(text: str) -> str:
    if text and not re.fullmatch(r"(https?://|file:///)[^\s#]+", text):
        raise UsageError("expected a URL alone, such as https://gitmeta.example.org")
    return text


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise UsageError(f"{text!r} is not a whole number")
    return int(text)


def parse_timeout(text: str) -> float:
    if not 0 < parse_seconds(text) <= 86400:
        raise UsageError("expected more than 0 seconds, and at most a day")
    return parse_seconds(text)


_PARSERS: Dict[str, Callable[[str], object]] = {
    "enabled": parse_flag,
    "always": parse_flag,
    "server": _parse_server,
    "timeout": parse_timeout,
    "minrate": _parse_count,
    "max_age": parse_seconds,
    "keep_unused": parse_seconds,
}


def read_settings(paths: Iterable[Path]) -> Settings:
    """Later files win, and absent ones are skipped."""
    values = Settings()._asdict()
    for path in filter(Path.is_file, paths):
        text = read_text(path)
        ini = read_ini(text, str(path))
        if ini.sections() and "main" not in ini:
            raise UsageError(f"{path}, line {ini_line(text, '[')}: expected the section [main]")
        for key, value in ini["main"].items() if "main" in ini else ():
            try:
                if key not in _PARSERS:
                    raise UsageError("unknown setting")
                values[key] = _PARSERS[key](value)
            except UsageError as error:
                line = ini_line(text, "[main]", key)
                raise UsageError(f"{path}, line {line}: {key}: {error}") from None
    return Settings(**values)
