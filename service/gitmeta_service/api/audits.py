"""The REST routes that say which security fixes a tag or a machine lacks."""

from apiflask import APIBlueprint
from flask import Response

from gitmeta_mirror.audit.auditing import audit
from gitmeta_mirror.audit.shapes import Audit
from gitmeta_mirror.audit.table import as_csv
from gitmeta_service import rights
from gitmeta_service.admission import take_query_turn
from gitmeta_service.api import shapes
from gitmeta_service.context import data, open_release, posted_text

routes = APIBlueprint("audits", __name__, url_prefix="/releases/<release>/tags/<tag>", tag="Audits")


@routes.get("/audit")
@routes.input(shapes.AuditQuery, "query", "query")
@routes.output(Audit)
@routes.doc(responses=shapes.CSV_REPLY)
def audit_tag(release: str, tag: str, query: shapes.AuditQuery) -> Audit | Response:
    """Each CVE that upstream has fixed and the tag has not. Any selector will do as the tag."""
    return _reply(audit(data(), open_release(release), tag, query.at), query)


@routes.post("/audit")
@routes.input(shapes.AuditQuery, "query", "query")
@routes.output(Audit)
@routes.doc(responses=shapes.CSV_REPLY | {413: {"description": "The body is too large"}})
@rights.needs("read")
def audit_machine(release: str, tag: str, query: shapes.AuditQuery) -> Audit | Response:
    """Each CVE that the machine with this `rpm -qa` lacks a fix for. It needs no admin token."""
    installed = posted_text()
    take_query_turn()
    return _reply(audit(data(), open_release(release), tag, query.at, installed), query)


def _reply(found: Audit, query: shapes.AuditQuery) -> Audit | Response:
    return Response(as_csv(found), mimetype="text/csv") if query.format == "csv" else found
