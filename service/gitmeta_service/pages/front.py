"""The front page, and the REST API's manual."""

import itertools
from typing import Any, cast

from apiflask import APIFlask
from flask import Blueprint, current_app, render_template

from gitmeta_mirror.history.overview import describe_states
from gitmeta_service import access
from gitmeta_service.context import data

routes = Blueprint("front", __name__)


@routes.get("/")
def home() -> str:
    return render_template("home.html", channels=describe_states(data(), access.visible_channels()))


@routes.get("/api/")
@routes.get("/api/v1/")
def api() -> str:
    spec = cast(dict[str, Any], cast(APIFlask, current_app).spec)
    operations = [
        operation | {"method": method.upper(), "path": path}
        for path, methods in sorted(spec["paths"].items())
        for method, operation in methods.items()
    ]
    operations.sort(key=_group)
    groups = {name: list(group) for name, group in itertools.groupby(operations, _group)}
    return render_template("api.html", groups=groups, schemas=spec["components"]["schemas"])


def _group(operation: dict[str, Any]) -> str:
    return str(operation["tags"][0])
