"""Running the application under gunicorn."""

from flask import Flask
from gunicorn.app.base import BaseApplication

from gitmeta_mirror.data import Data
from gitmeta_service.app import create_app

_THREADS = 16  # a thread mostly waits for its client


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: Flask, options: dict[str, object]) -> None:
        self._app = app
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for key, value in self._options.items():
            if key in self.cfg.settings:  # the control socket is newer than our oldest gunicorn
                self.cfg.set(key, value)

    def load(self) -> Flask:
        return self._app


def serve(data: Data, bind: str, workers: int, access_log: bool = False) -> None:
    options: dict[str, object] = {
        "bind": bind,
        "workers": workers,
        "worker_class": "gthread",
        "threads": _THREADS,
        "graceful_timeout": 5,
        "control_socket_disable": True,
        "accesslog": "-" if access_log else None,
        "access_log_format": '%(h)s "%(m)s %(U)s" %(s)s %(b)s %(M)sms',  # no query, no user
    }
    _Gunicorn(create_app(data), options).run()
