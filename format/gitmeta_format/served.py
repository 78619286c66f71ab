"""What a server's baseurl tells a plugin, beyond what any repository does.

Its repomd.xml starts with a comment which names the snapshot, and so is under its signature:

    <!-- gitmeta repomd=SHA256 relocated=.above,.remote -->

The first value is the SHA-256 of the snapshot's own repomd.xml. The second lists the folders of
`locations` into which primary was made to point, and is mostly empty.
"""

import re
from typing import NamedTuple, Optional, Tuple

MOVE_HEADER = "Gitmeta-Move"  # comes with a tag's repomd.xml, which several moves may share
GZIP_LEVEL = 4  # the first client waits for this

_NOTE = re.compile(rb"<\?xml[^>]*>\n<!-- gitmeta repomd=([0-9a-f]{64}) relocated=([a-z.,]*) ")


class Note(NamedTuple):
    repomd: str
    relocated: Tuple[str, ...] = ()


def add_note(repomd: bytes, note: Note) -> bytes:
    comment = f"\n<!-- gitmeta repomd={note.repomd} relocated={','.join(note.relocated)} -->\n"
    return repomd.replace(b"\n", comment.encode(), 1)


def read_note(repomd: bytes) -> Optional[Note]:
    match = _NOTE.match(repomd)
    if not match:
        return None
    return Note(match[1].decode(), tuple(filter(None, match[2].decode().split(","))))
