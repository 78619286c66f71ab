"""Telling Flask the address at which clients reach it, behind a TLS proxy or a path prefix."""

from collections.abc import Iterable
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.middleware.proxy_fix import ProxyFix


def behind_proxy(app: WSGIApplication, url: str | None) -> WSGIApplication:
    """With `url`, that is the address; without, the X-Forwarded headers say it."""
    if url is None:
        return ProxyFix(app, x_for=0, x_proto=1, x_host=1, x_prefix=1)
    parts = urlsplit(url)
    prefix = parts.path.rstrip("/")

    def at_url(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ.get("PATH_INFO", "")
        if f"{path}/".startswith(f"{prefix}/"):  # the proxy did not strip it
            environ["PATH_INFO"] = path[len(prefix) :]
        environ.update(SCRIPT_NAME=prefix, HTTP_HOST=parts.netloc)
        environ["wsgi.url_scheme"] = parts.scheme
        return app(environ, start_response)

    return at_url
