"""What the plugins of zypper and yum 3 share. Both only supply files that the manager then checks.

The manager has chosen repomd.xml by then, so nothing here decides what is current or trusted.
"""

import contextlib
import signal
import sys
from pathlib import Path
from typing import Callable, Iterator, List, NamedTuple

from gitmeta_client.cache.store import Store
from gitmeta_client.exact.make import Made, Maker
from gitmeta_client.exact.originals import Originals
from gitmeta_client.host.pins import Pins
from gitmeta_client.host.repo import PinError, Repo
from gitmeta_client.host.requests import request_for
from gitmeta_client.host.settings import Settings, read_settings
from gitmeta_client.outcome import LeftToDnf
from gitmeta_client.source import parse_source, source_at
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_format.repofile import split_list
from gitmeta_format.repomd import Record, Repomd
from gitmeta_format.text import human_bytes, printable
from gitmeta_format.urls import redact

FAILED = 1  # exit status: the manager must download the files itself
PIN_REFUSED = 3  # exit status: the manager must not go on with this repository

DEADLINE_SECONDS = 120  # for one run of a hook, locks and all
_MOST_COMPRESSING_SECONDS = 30  # for one file, so that a run ends well before the deadline


class _Stopped(BaseException):
    """The deadline has passed. No handler for ordinary errors may swallow this."""


class Order(NamedTuple):
    """The files that a package manager is about to download."""

    repomd: Repomd
    records: List[Record]
    old: Originals
    target: Path  # the folder in which the manager looks for them first
    store: Path


def guarded(repo_id: str, manager: str, work: Callable[[], None]) -> int:
    """Do a hook's work within the deadline, tell the user of a failure, and return the status."""
    try:
        with _deadline(DEADLINE_SECONDS):
            work()
    except LeftToDnf:
        return 0
    except PinError as error:
        print(printable(error), file=sys.stderr)
        return PIN_REFUSED
    except (Exception, _Stopped) as error:  # not even a fault of gitmeta's own may stop an update
        cause = error if isinstance(error, (GitmetaError, OSError, _Stopped)) else repr(error)
        message = f"gitmeta: {repo_id}: {cause}; {manager} downloads the metadata as usual"
        print(printable(message), file=sys.stderr)
        return FAILED
    return 0


def checked_settings(paths: List[Path], repo: Repo, manager: str) -> Settings:
    """Read gitmeta.conf, and raise PinError if a pin applies to the repository."""
    settings = read_settings(paths, lambda warning: print(printable(warning), file=sys.stderr))
    if settings.enabled and Pins(settings).holds(repo):
        line = "its gitmeta= line" if repo.is_pinned else "the pin= line of gitmeta.conf"
        raise PinError(
            f"gitmeta: {repo.id} is pinned, and {manager} cannot hold a pin. Remove {line}, "
            f"and set baseurl={_time_travel_baseurl(repo, settings)}"
        )
    return settings


def fill(repo: Repo, settings: Settings, order: Order) -> Made:
    """Write those of the order's files that are cheaper to make, and say what that saved."""
    request = request_for(repo, settings)._replace(store=order.store, clone_below=None)
    with Store(order.store).opened() as store:
        maker = Maker(request, store, order.old, order.target)
        made = maker.make_if_cheaper(
            order.repomd, order.records, settings.bandwidth, _MOST_COMPRESSING_SECONDS
        )
    if made.records:
        types = ", ".join(record.type for record in made.records)
        sizes = f"{human_bytes(maker.fetched_bytes)} (full download: {human_bytes(made.size)})"
        print(printable(f"gitmeta: {repo.id}: {types}: fetched {sizes}"))
    return made


def _time_travel_baseurl(repo: Repo, settings: Settings) -> str:
    """Return the URL of the pinned snapshot as an ordinary repository, as far as it is known."""
    release = next(iter(settings.pins), "RELEASE")
    name, tag = ChannelName(release, "CHANNEL"), settings.tag_for(release)
    source = source_at(settings.server or "https://HOST", name, tag or "PIN")
    for url in reversed(split_list(repo.gitmeta)):
        with contextlib.suppress(UsageError):
            named = parse_source(url)
            pin = named.pin or settings.tag_for(named.name.release)
            source = named._replace(pin=pin) if pin else source
    return redact(source.baseurl(source.pin))


@contextlib.contextmanager
def _deadline(seconds: int) -> Iterator[None]:
    def stop(*_signal: object) -> None:
        raise _Stopped(f"no result after {seconds} seconds")

    earlier = signal.signal(signal.SIGALRM, stop)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)
