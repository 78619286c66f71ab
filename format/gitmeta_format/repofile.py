"""dnf's settings files: .repo files and plugin settings."""

import configparser
import re
from typing import List, Mapping, Tuple

from gitmeta_format.errors import UsageError

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(\}|:[+-]))", re.ASCII)
_DEEPEST_NESTING = 32  # dnf's limit


def read_ini(text: str, origin: str) -> configparser.ConfigParser:
    """As dnf reads it: a repeated key or section is no error, and quotes around a value drop."""
    parser = configparser.ConfigParser(
        delimiters=("=",), interpolation=None, strict=False, default_section="\0"
    )
    try:
        parser.read_string(text, origin)
    except configparser.MissingSectionHeaderError as error:
        raise UsageError(f"{origin}, line {error.lineno}: expected a [section] first") from None
    except configparser.ParsingError as error:
        raise UsageError(f"{origin}, line {error.errors[0][0]}: expected key=value") from None
    for section in parser.values():
        for key, value in section.items():
            section[key] = re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip())
    return parser


def ini_line(text: str, section: str, key: str = "") -> int:
    """The line of a key, or else of its section's header; configparser keeps no positions."""
    at = 0
    for start in (re.escape(section), re.escape(key) + r"[ \t]*="):
        found = re.compile(rf"^[ \t]*{start}", re.MULTILINE | re.IGNORECASE).search(text, at)
        at = found.start() if found else at
    return text.count("\n", 0, at) + 1


def parse_flag(text: str) -> bool:
    try:
        return configparser.ConfigParser.BOOLEAN_STATES[text.strip().lower()]
    except KeyError:
        raise UsageError(f"{text!r} is not one of 1, 0, true, false, yes, no, on, off") from None


def split_list(text: str) -> List[str]:
    return text.replace(",", " ").split()


def substitute(text: str, variables: Mapping[str, str]) -> str:
    """Expand $name, ${name}, ${name:+text} and ${name:-text}, as dnf does.

    A variable that is not defined stays as it is written, and counts as empty in the last two.
    """
    return _expand(text, 0, variables, depth=0)[0]


def _expand(text: str, at: int, variables: Mapping[str, str], depth: int) -> Tuple[str, int]:
    """Expand from `at` to the end or, when nested, to the closing brace. Also say where that is."""
    if depth > _DEEPEST_NESTING:
        raise UsageError(f"variables are nested more than {_DEEPEST_NESTING} deep")
    result = ""
    while at < len(text) and not (depth and text[at] == "}"):
        match = _VARIABLE.match(text, at)
        if not match:
            result, at = result + text[at], at + 1
        elif match[3] in (None, "}"):
            result, at = result + variables.get(match[1] or match[2], match[0]), match.end()
        else:
            word, end = _expand(text, match.end(), variables, depth + 1)
            if end == len(text):  # never closed
                return result + text[at:], end
            value = variables.get(match[2], "")
            result, at = (
                result + ((value and word) if match[3] == ":+" else (value or word)),
                end + 1,
            )
    return result, at
