"""The web pages. They run no script and load nothing from elsewhere."""

from flask import Blueprint, Response, render_template, request

from gitmeta_service import errors, logins
from gitmeta_service.pages import channels, containers, feeds, filters, front, releases, signin

_POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "frame-ancestors 'self'"
)

routes = Blueprint("pages", __name__)
for _module in (filters, front, signin, releases, containers, channels, feeds):
    routes.register_blueprint(_module.routes)


@routes.after_request
def _protect(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.cache_control.no_cache = True
    if logins.current() and response.mimetype == "text/html":
        response.cache_control.no_store = True  # or Back would show it after Sign out
    response.vary.add("Cookie")
    return response


def error_reply(error: Exception) -> Response:
    """Answer with an error page where a person is likely to read it, and else with JSON."""
    from_browser = "text/html" in request.accept_mimetypes.values()
    is_unknown = request.url_rule is None and request.accept_mimetypes.best != "application/json"
    is_page = routes.name in request.blueprints
    if not is_page and (request.path.startswith("/api/v1/") or not (from_browser or is_unknown)):
        return errors.json_reply(error)
    status, message, headers = errors.explain(error)
    if status == 401 and from_browser and request.endpoint != signin.BASIC_ENDPOINT:
        problem = "None of your logins is for this release." if logins.current() else ""
        return _protect(signin.ask(request.full_path.removesuffix("?"), problem, 401))
    page = render_template("error.html", status=status, message=message)
    return _protect(Response(page, status, headers))
