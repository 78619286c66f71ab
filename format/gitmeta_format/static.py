"""The static transport: the files of a view, and the way through them between two snapshots.

    static/CHANNEL/VIEW/head         a pointer to the newest snapshot
    static/CHANNEL/VIEW/at/NAME      a pointer, by tag, snapshot id or SHA-256 of repomd.xml
    static/CHANNEL/VIEW/packs/NAME   xz of a commit id, a newline, and a git pack that ends there

A delta is a pack named after the commit that it starts from and the snapshots that it spans, so
a client needs no index to find its way. A root pack holds the little that a snapshot has beyond
the files that dnf downloads, so a client can make its first commit from dnf's own cache.
"""

import re
from typing import Dict, List, NamedTuple, Optional, Tuple

from gitmeta_format.errors import BadData
from gitmeta_format.tree import FORMAT_VERSION, VIEWS, check_format

LONGEST_DELTA = 64
MOST_DELTAS_BACK = 8
LOOKUP_FOLDER = "lookup"  # at the server's root: lookup/SHA256 holds RELEASE/CHANNEL
POLL_HEADER = "Gitmeta-Poll"  # 1 asks the server to poll upstream on a miss, and 0 asks it not to
CURRENT_HEADER = "Gitmeta-Current"  # 1 says that a repomd.xml, though not polled for, is upstream's

_MOVE_KEY = "step"  # what format 1 calls a pointer's move
_FIELDS = {
    "commit": r"[0-9a-f]{40}",
    "sequence": r"[0-9]{1,9}",
    "repomd": r"[0-9a-f]{64}",
    "checked": r"[0-9]{1,12}",
    "oldest": r"[0-9]{1,9}",
    "base": r"[0-9]{1,9}( [0-9a-f]{16}){1,3}",
    "direct": r"[0-9a-f]{16}( [0-9a-f]{16})*",
    "packages": r"1",
    _MOVE_KEY: r"[A-Za-z0-9][A-Za-z0-9-]{0,99}",
    "origin": r"[0-9a-f]{16}",
}


class Base(NamedTuple):
    """A snapshot that can be had from nothing: one pack for each view, up to the wanted one."""

    sequence: int
    layers: Tuple[str, ...]  # the short commit id of each view, in the order of VIEWS


class Pointer(NamedTuple):
    commit: str
    sequence: int
    repomd: str  # SHA-256
    checked: int = 0  # head only: when the server last heard from upstream
    oldest: int = 0  # head only: the first snapshot that deltas still start from
    base: Optional[Base] = None  # head only
    direct: Tuple[str, ...] = ()  # tags only: commits that have a pack straight to this one
    packages: bool = False  # whether the server keeps this channel's packages
    move: str = ""  # a selector for a tag's move, once its channels have moved together
    origin: str = ""  # where a pin may lead: the channel's identity, as the directory lists it


def short(commit: str) -> str:
    return commit[:16]


def head_path(channel: str, view: str) -> str:
    return f"{channel}/{view}/head"


def pointer_path(channel: str, view: str, selector: str) -> str:
    return f"{channel}/{view}/at/{selector}"


def delta_path(channel: str, view: str, start: str, span: int) -> str:
    return f"{channel}/{view}/packs/{short(start)}.{'f' if span > 0 else 'b'}{abs(span)}.xz"


def direct_path(channel: str, view: str, start: str, end: str) -> str:
    return f"{channel}/{view}/packs/{short(start)}-{short(end)}.xz"


def root_path(channel: str, view: str, commit: str) -> str:
    return f"{channel}/{view}/packs/{short(commit)}.root.xz"


def base_paths(channel: str, base: Base) -> List[str]:
    return [f"{channel}/{view}/packs/base-{layer}.xz" for view, layer in zip(VIEWS, base.layers)]


def spans_into(sequence: int) -> List[int]:
    """The deltas that end at a snapshot: 1 always, 2 at every second, 4 at every fourth..."""
    spans = (1 << power for power in range(LONGEST_DELTA.bit_length()))
    return [span for span in spans if sequence % span == 0 and span < sequence]


def spans_from(sequence: int) -> List[int]:
    """The deltas that start at a snapshot, once the channel has grown that far."""
    return spans_into(sequence + 2 * LONGEST_DELTA)


def route(start: int, end: int) -> Optional[List[int]]:
    """The spans that lead from one sequence number to another; None if there is no way."""
    if start > end:
        return [-1] * (start - end) if start - end <= MOST_DELTAS_BACK else None
    if end - start > LONGEST_DELTA * 16:
        return None
    spans = []
    while start < end:
        span = LONGEST_DELTA
        while start % span or start + span > end:
            span //= 2
        spans.append(span)
        start += span
    return spans


def render_pointer(pointer: Pointer) -> bytes:
    base = pointer.base
    fields: Dict[str, object] = {
        "gitmeta": FORMAT_VERSION,
        **{_MOVE_KEY if key == "move" else key: value for key, value in pointer._asdict().items()},
        "base": base and " ".join([str(base.sequence), *base.layers]),
        "direct": " ".join(pointer.direct),
        "packages": int(pointer.packages),
    }
    return "".join(f"{key} {value}\n" for key, value in fields.items() if value).encode() + b"end\n"


def parse_pointer(raw: bytes) -> Pointer:
    """Unknown lines are skipped, so that a later release can add some."""
    match = re.fullmatch(r"gitmeta ([0-9]{1,9})\n(.*)", raw.decode("latin-1"), re.DOTALL)
    if not match:
        raise BadData("the reply is not a gitmeta pointer file")
    check_format(int(match.group(1)))
    fields = {key: value for key, _, value in (x.partition(" ") for x in match[2].splitlines())}
    if not {"commit", "sequence", "repomd", "end"} <= set(fields):
        raise BadData("the pointer file is incomplete")
    for key, pattern in _FIELDS.items():
        if key in fields and not re.fullmatch(pattern, fields[key]):
            raise BadData(f"the pointer file has a malformed {key!r} line")
    base = fields.get("base", "").split()
    return Pointer(
        commit=fields["commit"],
        sequence=int(fields["sequence"]),
        repomd=fields["repomd"],
        checked=int(fields.get("checked", 0)),
        oldest=int(fields.get("oldest", 0)),
        base=Base(int(base[0]), tuple(base[1:])) if base else None,
        direct=tuple(fields.get("direct", "").split()),
        packages="packages" in fields,
        move=fields.get(_MOVE_KEY, ""),
        origin=fields.get("origin", ""),
    )
