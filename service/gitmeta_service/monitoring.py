"""The routes for load balancers and Prometheus."""

from collections.abc import Iterator

from flask import Blueprint, Response, jsonify
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from gitmeta_mirror.audit.metrics import audit_metrics
from gitmeta_mirror.history.metrics import channel_metrics
from gitmeta_service import access
from gitmeta_service.context import data
from gitmeta_service.traffic import traffic_metrics

routes = Blueprint("monitoring", __name__)


class _FromDisk(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from channel_metrics(data(), access.may_read)
        yield from audit_metrics(data(), access.may_read)
        yield from traffic_metrics()


@routes.after_request
def _never_cached(response: Response) -> Response:
    response.cache_control.no_store = True
    return response


@routes.get("/healthz")
def healthz() -> Response:
    """A failing upstream is no reason to take the server away from its clients."""
    return jsonify(status="ok")


@routes.get("/metrics")
def metrics() -> Response:
    registry = CollectorRegistry()
    registry.register(_FromDisk())
    return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)
