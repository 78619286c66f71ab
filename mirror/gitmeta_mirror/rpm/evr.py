"""RPM's version order, as sort keys."""

import functools
import re

_SEGMENT = re.compile(r"[0-9]+|[A-Za-z]+|[~^]")

# At any position: a tilde < the end < a caret < letters < a number.
_TILDE, _END, _CARET, _LETTERS, _NUMBER = range(5)

VersionKey = tuple[tuple[int, int, str], ...]


@functools.lru_cache(maxsize=4096)
def version_key(version: str) -> VersionKey:
    key = []
    for segment in _SEGMENT.findall(version):
        if segment.isdigit():
            digits = segment.lstrip("0")
            key.append((_NUMBER, len(digits), digits))
        else:
            key.append(({"~": _TILDE, "^": _CARET}.get(segment, _LETTERS), 0, segment))
    return (*key, (_END, 0, ""))


def evr_key(epoch: str, version: str, release: str) -> tuple[VersionKey, ...]:
    return version_key(epoch or "0"), version_key(version), version_key(release)
