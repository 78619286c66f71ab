"""Sending events to webhooks: signed, in order, and again until each is accepted.

For each webhook, DATA/webhooks/ holds the last event of every chain that it has accepted. Whatever
git's record has beyond that is still to be sent, so a sync or a tag move does nothing for it.
"""

import contextlib
import hashlib
import heapq
import hmac
import logging
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import requests
from pydantic import BaseModel, ValidationError

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import DownloadError, GitmetaError
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import events
from gitmeta_mirror.fleet.shapes import Event
from gitmeta_mirror.settings import WebhookSettings
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.tags import tag_lock

_POLL_SECONDS = 2.0
_LONGEST_BACKOFF_SECONDS = 600
_log = logging.getLogger(__name__)


class _Cursor(BaseModel):
    accepted: dict[str, str] = {}  # event ids by "RELEASE CHAIN"


class Webhook:
    """One receiver, and how far it has got."""

    def __init__(self, data: Data, settings: WebhookSettings) -> None:
        self._data, self._settings = data, settings
        parts = urlsplit(settings.url)
        # The path of a webhook's URL is often its secret, so messages name the host alone.
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        key = sha256(
            "\n".join([settings.url, *sorted({*settings.releases, *settings.events})]).encode()
        )[:16]
        self._path = data.folder / "webhooks" / f"{key}.json"

    def begin(self) -> None:
        """Have a webhook that is new start from now, and not from the start of history."""
        if self._read() is None:
            with self._lock("begin"):
                if self._read() is None:
                    tips = {key: tip for _, key, _, tip in self._chains()}
                    self._write(_Cursor(accepted=tips))

    def sole_sender(self) -> contextlib.AbstractContextManager[None]:
        """Hold this to send. It raises BlockingIOError if another process or thread does."""
        return self._lock("send", wait=False)

    def pending(self) -> list[tuple[Release, str, Event]]:
        """The events to send, oldest first, each with its release and its key in the cursor."""
        if (cursor := self._read()) is None:
            return []
        chains, queues = list(self._chains()), []
        # A renamed release or channel has new keys, and its cursors are under the old ones.
        orphans = {cursor.accepted[key] for key in cursor.accepted.keys() - {c[1] for c in chains}}
        for release, key, chain, tip in chains:
            if tip != cursor.accepted.get(key):
                with contextlib.suppress(GitmetaError):  # damage holds up its own events alone
                    unsent = _after(chain, cursor.accepted.get(key), orphans)
                    queues.append([(release, key, event) for event in unsent])
        return list(heapq.merge(*queues, key=lambda item: (item[2].time, bool(item[2].tag))))

    def send_pending(self) -> int:
        """Send events until one is refused, which raises. Returns how many there were."""
        self.begin()
        pending, cursor = self.pending(), self._read() or _Cursor()
        for release, key, event in pending:
            _wait_until_served(release, event)
            self._write(cursor)  # on a full disk, fail before the event goes out again and again
            self._post(events.with_advisories(release, event))
            cursor.accepted[key] = event.id
            self._write(cursor)
        return len(pending)

    def _post(self, event: Event) -> None:
        body = event.model_dump_json().encode()
        secret = self._settings.secret.get_secret_value().encode()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "gitmeta",
            "X-Gitmeta-Event": event.event,
            "X-Gitmeta-Delivery": event.id,
            "X-Hub-Signature-256": f"sha256={hmac.new(secret, body, hashlib.sha256).hexdigest()}",
        }
        try:
            reply = requests.post(
                self._settings.url,
                body,
                headers=headers,
                timeout=self._settings.timeout,
                verify=str(self._settings.sslcacert) if self._settings.sslcacert else True,
                allow_redirects=False,
                stream=True,  # the body of the reply is of no interest
            )
        except requests.RequestException as error:
            raise DownloadError(f"no answer ({type(error).__name__})") from None
        reply.close()
        if not 200 <= reply.status_code < 300:
            raise DownloadError(f"the answer was HTTP {reply.status_code}")

    def _chains(self) -> Iterator[tuple[Release, str, events.Chain, str]]:
        """Each chain that the webhook wants, with its release, its key and its newest event."""
        wanted = set(map(self._data.renames.current, self._settings.releases))
        for release in self._data.releases():
            for chain in events.chains(release) if release.name in wanted or not wanted else ():
                with contextlib.suppress(GitmetaError):
                    if chain.kind in self._settings.events and (last := next(chain.events(), None)):
                        yield release, f"{release.name} {chain.name}", chain, last.id

    def _lock(self, purpose: str, wait: bool = True) -> contextlib.AbstractContextManager[None]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return files.locked(self._path.with_suffix(f".{purpose}.lock"), wait=wait)

    def _read(self) -> _Cursor | None:
        with contextlib.suppress(ValidationError):
            return _Cursor.model_validate_json(files.read_file(self._path))
        return None

    def _write(self, cursor: _Cursor) -> None:
        with files.replacing(self._path) as file:
            file.write(cursor.model_dump_json(indent=1).encode())


def _after(chain: events.Chain, accepted: str | None, orphans: set[str]) -> list[Event]:
    """The chain's events since the accepted one, oldest first."""
    newer: list[Event] = []
    for event in chain.events():
        if event.id == accepted or (not accepted and event.id in orphans):
            return newer[::-1]
        newer.append(event)
    return newer[:1] if accepted else newer[::-1]  # a restored backup has lost the accepted one


def _wait_until_served(release: Release, event: Event) -> None:
    """A receiver may start dnf at once, so let the sync or move that made the event finish."""
    locks = [tag_lock(release, event.tag)] if event.tag else []
    locks += [release.channel(name).lock("static" if event.tag else "sync") for name in event.after]
    for lock in locks:
        with lock:
            pass


def webhooks(data: Data) -> list[Webhook]:
    return [Webhook(data, settings) for settings in data.settings.webhooks]


def start_sending(data: Data, stop: threading.Event) -> None:
    """Serve each webhook from a thread of its own until `stop` is set. This returns at once.

    Any number of processes may call it: one sends, and another takes over when that one ends.
    """
    for webhook in webhooks(data):
        with contextlib.suppress(OSError):  # the thread tries again, and reports it
            webhook.begin()
        threading.Thread(target=_serve, args=(webhook, stop), name="webhook", daemon=True).start()


def _serve(webhook: Webhook, stop: threading.Event) -> None:
    while not stop.is_set():
        with contextlib.suppress(OSError), webhook.sole_sender():
            _keep_sending(webhook, stop)
        stop.wait(_POLL_SECONDS)


def _keep_sending(webhook: Webhook, stop: threading.Event) -> None:
    delay = _POLL_SECONDS
    while not stop.is_set():
        started = time.thread_time()
        try:
            webhook.send_pending()
            delay = _POLL_SECONDS
        except Exception as error:  # whatever it was, the event must be sent again
            delay = min(2 * delay, _LONGEST_BACKOFF_SECONDS)
            foreseen = isinstance(error, GitmetaError | OSError)
            message = "webhook %s: %s; next try in %.0f s"
            _log.error(message, webhook.name, printable(error), delay, exc_info=not foreseen)
        stop.wait(delay + 20 * (time.thread_time() - started))  # a large server looks less often
