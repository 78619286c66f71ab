"""Text for and from people."""

import re
from pathlib import Path
from typing import Iterable
from urllib.parse import quote

from gitmeta_format.errors import UsageError

_LONGEST_SECONDS = 50 * 365 * 86400  # as good as for ever, and no timer or date overflows
_FOLDERS = re.compile(r"(?:file://|(?<![^\s'\"(=]))/(?:[^\s/'\"]+/)+")


def human_bytes(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def human_age(seconds: float) -> str:
    for unit, scale in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * scale:
            return f"{seconds // scale:.0f} {unit}"
    return f"{max(seconds, 0):.0f} seconds"


def printable(text: object) -> str:
    """One line with no control characters, so that upstream's text cannot drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def hide_paths(text: str, folders: Iterable[Path] = ()) -> str:
    """Leave this machine's folders out of a message that the public may read.

    Name the `folders` that are known, since nothing shows where a path with spaces in it ends.
    """
    for folder in sorted((str(path) for path in folders if path.name), key=len, reverse=True):
        written = f"(?:{re.escape(folder)}|{re.escape(quote(folder))})"
        text = re.sub(rf"(?:file://|(?<![\w/.])){written}(?![\w-])", "...", text)
    return _FOLDERS.sub(".../", text)


def parse_seconds(text: str) -> float:
    """A duration as dnf writes one: 90, 90s, 15m, 6h or 2d."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhd]?)", text.strip().lower())
    if not match:
        raise UsageError(f"{text!r} is not a duration such as 90, 15m, 6h or 2d")
    unit = {"m": 60, "h": 3600, "d": 86400}.get(match.group(2), 1)
    return min(float(match.group(1)) * unit, _LONGEST_SECONDS)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
