"""Keeping a crowd of costly requests from slowing the cheap ones, such as /healthz and pulls.

Every connection has its own thread, so a stalled client holds nothing else. But Python runs one
thread at a time, so requests that compute take turns, and the others compete with only a few.
"""

import select
import threading

from flask import Flask, Response, jsonify, request

from gitmeta_format.errors import Busy
from gitmeta_mirror.repos.waiting import end_turn, take_turn, waiting_for

_COSTLY_BLUEPRINTS = frozenset({"api", "pages"})
_RETRY_SECONDS = 5
_query_turns = threading.Semaphore(8)
_baseurl_turns = threading.Semaphore(2)
_BASEURL_PATIENCE_SECONDS = 2  # a turn takes milliseconds, unless it has to wait for the index


def register(app: Flask) -> None:
    app.before_request(_wait_for_turn)
    app.after_request(_before_sending)
    app.teardown_request(lambda _error: end_turn())
    app.register_error_handler(Busy, _ask_to_retry)


def client_gave_up() -> bool:
    """Whether the client has hung up. Under another server than gunicorn, it never seems to."""
    if (connection := request.environ.get("gunicorn.socket")) is None:
        return False
    poll = select.poll()
    poll.register(connection, select.POLLRDHUP)
    return bool(poll.poll(0))


def take_query_turn() -> None:
    """Wait until the request may compute. A POST that only reads does so once it has its body."""
    with waiting_for("this page"):
        take_turn(_query_turns)


def _wait_for_turn() -> None:
    if _COSTLY_BLUEPRINTS.intersection(request.blueprints) and request.method in ("GET", "HEAD"):
        take_query_turn()
    elif request.blueprint == "repos" or request.endpoint == "slices.package":
        take_turn(_baseurl_turns, _BASEURL_PATIENCE_SECONDS)


def _before_sending(response: Response) -> Response:
    """A slow client may take long over the reply, and must not keep its turn meanwhile."""
    end_turn()
    return response


def _ask_to_retry(error: Busy) -> Response:
    response = jsonify(error={"status": 503, "message": str(error)})
    response.status_code = 503
    response.headers["Retry-After"] = str(_RETRY_SECONDS)
    return response
