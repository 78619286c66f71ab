"""The release and channel that a repository gets from its path in a tree."""

import hashlib
import os
import re
from collections.abc import Iterator

from gitmeta_format.errors import UsageError
from gitmeta_format.names import ChannelName

DEFAULT_RELEASE = "{1}"

_FOLDER_NUMBER = re.compile(r"\{([1-9][0-9]?)\}")
_UNNAMED = "main"
_LONGEST_STEM = 90  # leaves room for a suffix within the 100 characters of a name


def check_release_template(template: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", _FOLDER_NUMBER.sub("x", template)):
        raise UsageError(
            f"the release {template!r} is not a name such as epel, or epel-{{2}} "
            "where {2} stands for the second folder of a repository's path"
        )


def name_for(path: str, template: str) -> ChannelName:
    """The folders that the template names make the release, and the others the channel."""
    folders = dict(enumerate([] if path == "." else path.split("/"), start=1))
    release = _FOLDER_NUMBER.sub(lambda match: folders.get(int(match[1]), ""), template)
    used = set(map(int, _FOLDER_NUMBER.findall(template)))
    channel = "-".join(folder for number, folder in folders.items() if number not in used)
    return ChannelName(_as_name(release), _as_name(channel))


def candidates(name: ChannelName, path: str, folder: str) -> Iterator[ChannelName]:
    """Yield the name, and then those to take if it belongs to another repository."""
    yield name
    for text in (path, folder):
        suffix = hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
        yield ChannelName(name.release, f"{name.channel}-{suffix}")


def _as_name(text: str) -> str:
    """Replace what a URL or a git ref does not allow."""
    name = re.sub(r"[^A-Za-z0-9._-]+|\.{2,}", "_", text)[:_LONGEST_STEM].strip("._-")
    return re.sub(r"\.lock$|^HEAD$", r"\g<0>_", name) or _UNNAMED
