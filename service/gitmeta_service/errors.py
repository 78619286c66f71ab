"""The one shape of an error reply in JSON."""

import logging
from typing import Any

from apiflask import HTTPError
from flask import Response, jsonify
from flask.json.provider import DefaultJSONProvider
from werkzeug.exceptions import HTTPException

from gitmeta_format.errors import (
    Blocked,
    Conflict,
    Damaged,
    DownloadError,
    GitmetaError,
    NotFound,
    UsageError,
)
from gitmeta_format.text import hide_paths, printable
from gitmeta_mirror.slices.naming import NoMatch
from gitmeta_service.context import data

KINDS = HTTPException, HTTPError, GitmetaError
SCHEMA = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["status", "message"],
            "properties": {"status": {"type": "integer"}, "message": {"type": "string"}},
        }
    },
}

_STATUSES = (NotFound, 404), (Blocked, 403), (Conflict, 409), (UsageError, 400)
_log = logging.getLogger(__name__)


class Json(DefaultJSONProvider):
    """Flask's JSON, with keys in their given order, and with deep nesting as bad input."""

    sort_keys = False

    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        try:
            return super().loads(s, **kwargs)
        except RecursionError:
            raise UsageError("the JSON in the request is nested too deeply") from None


def explain(error: Exception) -> tuple[int, str, list[tuple[str, str]]]:
    """The status, the message and the headers for an error. No message names a server's path."""
    if isinstance(error, HTTPException):
        headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
        return error.code or 500, error.description or error.name, headers
    if isinstance(error, HTTPError):
        return error.status_code, _invalid_input(error), []
    if isinstance(error, NoMatch):  # its paths are the client's own
        return 404, str(error), []
    message = hide_paths(str(error), [data().folder])
    if isinstance(error, UsageError):
        return next(n for kind, n in _STATUSES if isinstance(error, kind)), message, []
    if isinstance(error, DownloadError):
        return 502, message, []
    _log.error("%s", printable(error))
    if isinstance(error, Damaged):
        return 500, message, []
    return 500, "the server cannot read or write its data; its log names the cause", []


def _invalid_input(error: HTTPError) -> str:
    causes = [
        f"{place if field == '_schema' else field}: {messages[0]}"
        for place, fields in dict(error.detail or {}).items()
        for field, messages in fields.items()
    ]
    return "; ".join(causes) or str(error.message)


def json_reply(error: Exception) -> Response:
    status, message, headers = explain(error)
    response = jsonify(error={"status": status, "message": message})
    response.status_code = status
    response.headers.extend(headers)
    return response
