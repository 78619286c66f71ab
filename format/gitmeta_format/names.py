"""The one place that decides what a release, channel, tag or metadata type may be called."""

import re
from typing import NamedTuple, Tuple

from gitmeta_format.errors import BadData, UsageError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_TYPE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,99}")
_DATE_LIKE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.+Z-]+)?")
_HEX = re.compile(r"[0-9a-f]{7,64}")
_MOVE = re.compile(r"move-[0-9a-f]{16}")
_LOCK = re.compile(r"lock-[0-9a-f]{12}")
_EARLIER = re.compile(r"(.+)~([0-9]{1,6})")

LATEST = "latest"


def check_name(name: str, what: str) -> str:
    """Return `name` if it is safe in a path, a URL and a git ref."""
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} is not a valid {what} name: use up to 100 letters, digits, '.', '_' "
            "and '-', starting with a letter or digit"
        )
    if ".." in name or name.endswith((".", ".lock")) or name == "HEAD":
        raise UsageError(f"{name!r} is not a valid {what} name: git does not allow it in a ref")
    return name


def is_date(selector: str) -> bool:
    return bool(_DATE_LIKE.fullmatch(selector))


def is_hash(selector: str) -> bool:
    """Whether this reads as a snapshot id, its start, or the SHA-256 of a repomd.xml."""
    return bool(_HEX.fullmatch(selector))


def is_sha256(selector: str) -> bool:
    return len(selector) == 64 and is_hash(selector)


def move_selector(move_id: str) -> str:
    """The selector that names one move of a tag, on every channel."""
    return f"move-{move_id[:16]}"


def is_move(selector: str) -> bool:
    return bool(_MOVE.fullmatch(selector))


def is_lock(tag: str) -> bool:
    """Whether `gitmeta lock` made this tag. Its RPMs are kept, whatever the settings say."""
    return bool(_LOCK.fullmatch(tag))


def split_earlier(selector: str) -> Tuple[str, int]:
    """Split `prod~2` into the name and how many moves to go back; a plain name goes back none."""
    match = _EARLIER.fullmatch(selector)
    return (match.group(1), int(match.group(2))) if match else (selector, 0)


def is_plain_tag(selector: str) -> bool:
    """Whether this names a tag that someone moves, and not a lock or a fixed snapshot."""
    kinds = is_date, is_hash, is_move, is_lock
    return selector != LATEST and not any(is_kind(selector) for is_kind in kinds)


def check_tag(name: str) -> str:
    """Tags, dates and ids are accepted in the same places, so a tag must not look like those."""
    if name == LATEST or is_date(name) or is_hash(name) or is_move(name):
        raise UsageError(
            f"{name!r} is not a valid tag name: it reads as a date, a snapshot id, a move "
            f"or {LATEST!r}"
        )
    return check_name(name, "tag")


def check_selector(selector: str) -> str:
    """Return `selector` if it can name a snapshot."""
    if not is_date(selector):
        check_name(split_earlier(selector)[0], "tag")
    return selector


def check_type(name: str) -> str:
    """A metadata type becomes a folder beside repomd.xml."""
    if not _TYPE.fullmatch(name) or name.startswith("repomd.xml"):
        raise BadData(f"repomd.xml lists the type {name!r}, which is not safe as a folder name")
    return name


class ChannelName(NamedTuple):
    release: str
    channel: str

    def __str__(self) -> str:
        return f"{self.release}/{self.channel}"


def parse_channel(text: str) -> ChannelName:
    release, slash, channel = text.partition("/")
    if not slash:
        raise UsageError(f"{text!r} is not RELEASE/CHANNEL, such as fedora-42/updates-x86_64")
    return ChannelName(check_name(release, "release"), check_name(channel, "channel"))
