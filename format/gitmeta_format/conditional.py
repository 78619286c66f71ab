"""When a conditional GET is safe."""

from typing import Callable, Dict, Optional


def conditions(header: Callable[[str], Optional[str]], by_date: bool = False) -> Dict[str, str]:
    """The request headers that ask whether the file in a reply has changed since.

    A file written in the second of the reply may change again within it, unseen by a validator
    made from its mtime. A date also misses a file that is replaced by an older one, so only a
    caller that asks unconditionally from time to time should set `by_date`.
    """
    etag, modified = header("ETag"), header("Last-Modified")
    if modified and modified == header("Date"):
        return {}
    if etag:
        return {"If-None-Match": etag}
    return {"If-Modified-Since": modified} if modified and by_date else {}
