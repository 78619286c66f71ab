"""The one shape of an error reply."""

import logging

from apiflask import HTTPError
from flask import Flask, Response, jsonify
from werkzeug.exceptions import HTTPException

from gitmeta_format.errors import DownloadError, GitmetaError, NotFound, UsageError
from gitmeta_format.text import printable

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

_log = logging.getLogger(__name__)


def register(app: Flask) -> None:
    for kind in (HTTPException, HTTPError, GitmetaError):
        app.register_error_handler(kind, _reply)


def explain(error: Exception) -> tuple[int, str, list[tuple[str, str]]]:
    """The status, the message and the headers for an error."""
    if isinstance(error, HTTPException):
        headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
        return error.code or 500, error.description or error.name, headers
    if isinstance(error, HTTPError):
        return error.status_code, _invalid_input(error), []
    if isinstance(error, UsageError):
        return 404 if isinstance(error, NotFound) else 400, str(error), []
    if isinstance(error, DownloadError):
        return 502, str(error), []
    # The cause may name paths on the server, so it goes to the log alone.
    _log.error("%s", printable(error))
    return 500, "the server cannot read or write its data; its log names the cause", []


def _invalid_input(error: HTTPError) -> str:
    causes = [
        f"{place if field == '_schema' else field}: {messages[0]}"
        for place, fields in dict(error.detail or {}).items()
        for field, messages in fields.items()
    ]
    return "; ".join(causes) or str(error.message)


def _reply(error: Exception) -> Response:
    status, message, headers = explain(error)
    response = jsonify(error={"status": status, "message": message})
    response.status_code = status
    response.headers.extend(headers)
    return response
