"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

# It is called with what is under way, how much of that is done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(_what: str, _done: int, _total: int | None) -> None:
    pass
