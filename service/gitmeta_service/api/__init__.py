"""The REST API. A route's docstring is its summary in the OpenAPI document."""

from typing import Any

from apiflask import APIBlueprint, APIFlask
from flask import Response, request

from gitmeta_service import errors, rights
from gitmeta_service.api import (
    audits,
    blocks,
    channel_tags,
    channels,
    pushhook,
    release_tags,
    releases,
    upkeep,
    uploads,
)

PREFIX = "/api/v1"
SPEC_PATH = f"{PREFIX}/openapi.json"

routes = APIBlueprint("api", __name__, url_prefix=PREFIX)
routes.before_request(rights.guard)
for _module in (
    releases,
    release_tags,
    audits,
    blocks,
    channels,
    channel_tags,
    upkeep,
    uploads,
    pushhook,
):
    routes.register_blueprint(_module.routes)


def describe(app: APIFlask) -> None:
    """Set what the OpenAPI document says beyond the routes."""
    app.config.update(
        OPENAPI_VERSION="3.1.0",
        DESCRIPTION="The history of RPM repositories. A private release needs its token.",
        SECURITY_SCHEMES={"token": {"type": "http", "scheme": "bearer"}},
        VALIDATION_ERROR_STATUS_CODE=400,
        VALIDATION_ERROR_SCHEMA=errors.SCHEMA,
        HTTP_ERROR_SCHEMA=errors.SCHEMA,
    )
    app.spec_processor(_add_common_replies)


def _add_common_replies(spec: Any) -> Any:
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/HTTPError"}}}
    for path in spec["paths"].values():
        for method, operation in path.items():
            replies = operation["responses"]
            for status, text in (("400", "Bad input"), ("401", "A token is needed")):
                replies[status] = {"description": text, "content": error}
            replies["414"] = {"description": "The URL is too long"}
            if method == "get":
                replies["304"] = {"description": "If-None-Match has the current ETag"}
    return spec


@routes.after_request
def _make_conditional(response: Response) -> Response:
    if request.method in ("GET", "HEAD") and response.status_code == 200:
        response.cache_control.no_cache = True
        response.add_etag()
        response.make_conditional(request)
    return response
