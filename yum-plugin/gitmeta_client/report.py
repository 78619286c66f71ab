"""What the user is told of a pull."""

import time
from typing import TYPE_CHECKING, Union

from gitmeta_format.text import human_age, human_bytes

if TYPE_CHECKING:
    from gitmeta_client.pull import Result, Snapshot


def describe(result: "Result") -> str:
    fetched = f"fetched {human_bytes(result.fetched_bytes)}"
    full = f" (full download: {human_bytes(result.full_bytes)})" if result.full_bytes else ""
    return f"{fetched}{full}" if result.changed else f"up to date, {fetched}{full}"


def staleness(result: "Union[Result, Snapshot]", max_age: float) -> str:
    """Return a warning if a trusted server has long not heard from upstream, else nothing."""
    age = time.time() - result.server_checked
    if not result.server_checked or age <= max_age:
        return ""
    return f"the server last checked upstream {human_age(age)} ago; updates may be missing"
