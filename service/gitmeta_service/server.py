"""Running the application under gunicorn. SIGHUP makes it read the settings again."""

import ctypes
import gc
import logging
import resource
import select
import socket
import struct
import threading
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.workers.gthread import ThreadWorker

from gitmeta_format.errors import GitmetaError
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs import webhooks
from gitmeta_mirror.jobs.checksettings import settings_warnings
from gitmeta_mirror.repos.waiting import MOST_WAITING, no_new_turns
from gitmeta_service.app import create_app

_THREADS = MOST_WAITING + 256  # started as they are needed; most only wait
STALL_SECONDS = 60  # a client that sends or takes nothing for this long is dropped
_ACCEPTED_AT_ONCE = 256
_M_ARENA_MAX = -8  # from malloc.h
_STOP_SECONDS = 5
_FINISH_SECONDS = 600  # after a reload, for the replies that the old workers have begun
_log = logging.getLogger("gunicorn.error")


class _GunicornWorker(ThreadWorker):  # type: ignore[misc]
    """Takes in a crowd before it serves the costly requests, since cheap ones may queue behind."""

    def accept(self, listener: Any) -> None:
        queue = select.poll()
        queue.register(listener, select.POLLIN)
        with no_new_turns():
            for _ in range(_ACCEPTED_AT_ONCE):
                super().accept(listener)
                if self.nr_conns >= self.worker_connections or not queue.poll(0):
                    break


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, data: Data, options: dict[str, object]) -> None:
        self._data, self._app = data, create_app(data)
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for key, value in self._options.items():
            if key in self.cfg.settings:  # the control socket is newer than our oldest gunicorn
                self.cfg.set(key, value)

    def load(self) -> Flask:
        return self._app

    def reload(self) -> None:
        try:
            data = self._data.reopen()
            self._data, self._app = data, create_app(data)
            _log.info("settings reloaded")
            for warning in settings_warnings(data):
                _log.warning("%s", printable(warning))
        except (GitmetaError, OSError) as error:
            _log.error("the settings stay as they were: %s", printable(error))


def _drop_stalled_clients(arbiter: Any) -> None:
    """Connections inherit these options from the socket that accepts them."""
    for listener in arbiter.LISTENERS:
        if listener.family != socket.AF_UNIX:  # there, nginx does it
            timeval = struct.pack("ll", STALL_SECONDS, 0)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeval)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gunicorn would log a traceback for each client that is dropped."""
    return not (record.exc_info and record.exc_info[0] in (BlockingIOError, TimeoutError))


def _prepare_worker(_arbiter: Any, worker: Any) -> None:
    worker.cfg.set("graceful_timeout", _FINISH_SECONDS)  # on a stop, the arbiter's own applies
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)  # what one thread frees then serves the next
    webhooks.start_sending(worker.app._data, threading.Event())
    gc.freeze()  # a collection would copy every page that the worker shares with the arbiter
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))


def serve(data: Data, bind: str, workers: int, access_log: bool = False) -> None:
    """Serve until SIGTERM. On SIGHUP, new workers take over with the settings read again."""
    options: dict[str, object] = {
        "bind": bind,
        "workers": workers,
        "worker_class": _GunicornWorker,
        "threads": _THREADS,
        "worker_connections": 2 * _THREADS,  # the other half may idle between requests
        "limit_request_line": 8190,  # a slice's URL may be long
        "graceful_timeout": _STOP_SECONDS,
        "control_socket_disable": True,
        "accesslog": "-" if access_log else None,
        "access_log_format": '%(h)s "%(m)s %(U)s" %(s)s %(b)s %(M)sms',  # no query, no user
        "when_ready": _drop_stalled_clients,
        "post_fork": _prepare_worker,
    }
    _log.addFilter(_is_worth_logging)
    _Gunicorn(data, options).run()
