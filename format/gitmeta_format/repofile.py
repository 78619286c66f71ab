"""dnf's settings files: .repo files and plugin settings."""

import configparser
import re
from typing import List, Mapping

from gitmeta_format.errors import UsageError

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")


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
    """Expand $name and ${name}. An unknown one stays, as in dnf."""
    return _VARIABLE.sub(lambda match: variables.get(match[1] or match[2], match[0]), text)
