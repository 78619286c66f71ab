"""The one shape of an error reply."""

from flask import Flask, Response, jsonify
from werkzeug.exceptions import HTTPException

from gitmeta_format.errors import NotFound, UsageError


def register(app: Flask) -> None:
    app.register_error_handler(HTTPException, _from_http)
    app.register_error_handler(NotFound, lambda error: error_response(404, str(error)))
    app.register_error_handler(UsageError, lambda error: error_response(400, str(error)))


def error_response(status: int, message: str) -> Response:
    response = jsonify(error={"status": status, "message": message})
    response.status_code = status
    return response


def _from_http(error: HTTPException) -> Response:
    response = error_response(error.code or 500, error.description or error.name)
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response
