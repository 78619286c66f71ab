"""The Flask application."""

from apiflask import APIFlask

from gitmeta_mirror.data import Data
from gitmeta_service import (
    access,
    admission,
    api,
    context,
    errors,
    lists,
    monitoring,
    pages,
    repos,
    slices,
    smart,
    staticfiles,
    traffic,
)
from gitmeta_service.proxy import behind_proxy


def create_app(data: Data) -> APIFlask:
    app = APIFlask(__name__, title="gitmeta", version="1", docs_path=None, spec_path=api.SPEC_PATH)
    app.url_map.strict_slashes = False  # people and proxies add a slash at the end
    app.json = errors.Json(app)
    app.extensions["gitmeta"] = data
    # One more, so that a chunked body that is cut off here shows as being over the limit.
    app.config["MAX_CONTENT_LENGTH"] = data.settings.server.request_bytes + 1
    app.wsgi_app = behind_proxy(app.wsgi_app, data.settings.server.url)  # type: ignore[method-assign,assignment]
    for kind in errors.KINDS:
        app.register_error_handler(kind, pages.error_reply)
    api.describe(app)

    data.settle()
    app.url_value_preprocessor(context.follow_renames)
    app.url_value_preprocessor(context.drop_last_slash)
    app.before_request(access.guard)
    admission.register(app)
    app.after_request(traffic.count)
    app.after_request(access.keep_from_shared_caches)

    for module in (smart, staticfiles, lists, api, repos, slices, pages, monitoring):
        app.register_blueprint(module.routes)
    return app
