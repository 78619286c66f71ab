"""A run's pulls and lookups, side by side and over shared connections."""

import contextlib
import threading
from typing import Callable, Dict, List, TypeVar, Union

from gitmeta_client.outcome import Outcome
from gitmeta_client.pull import attempt
from gitmeta_client.request import Request
from gitmeta_client.transport.connections import Connections
from gitmeta_client.transport.finder import Down

_MOST_AT_ONCE = 16

Task = TypeVar("Task")
Done = TypeVar("Done")


def pull_all(requests: List[Request]) -> List[Outcome]:
    down: Down = {}
    endings = side_by_side(requests, lambda request, shared: attempt(request, down, shared))
    return [Outcome(each) if isinstance(each, Exception) else each for each in endings]


def side_by_side(
    tasks: List[Task], do: Callable[[Task, Connections], Done]
) -> List[Union[Done, Exception]]:
    """Return what `do` gives or raises for each task."""
    endings: Dict[int, Union[Done, Exception]] = {}
    waiting = iter(list(enumerate(tasks)))

    def work(connections: Connections) -> None:
        for number, task in waiting:
            try:
                endings[number] = do(task, connections)
            except Exception as error:
                endings[number] = error

    with contextlib.closing(Connections()) as shared:
        # Daemon threads, unlike a pool's, let Ctrl-C end dnf at once. A pull may stop anywhere.
        count = min(len(tasks), _MOST_AT_ONCE)
        threads = [threading.Thread(target=work, args=[shared], daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    return [endings[number] for number in range(len(tasks))]
