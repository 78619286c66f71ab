"""One pull: get the current snapshot, write it to a folder, and keep the accounts."""

import contextlib
import os
from pathlib import Path
from typing import Iterator, List, NamedTuple, Optional

from gitmeta_client.cache.cached import CachedSnapshot, Seed, read_cached
from gitmeta_client.cache.output import Output, render_receipt
from gitmeta_client.cache.state import State, read_state, write_state
from gitmeta_client.cache.store import Store
from gitmeta_client.fetcher import Fetched, Fetcher, LeftToDnf, NotMirrored, Outcome
from gitmeta_client.request import Request
from gitmeta_client.transport.connections import Connections
from gitmeta_client.transport.finder import Down
from gitmeta_client.transport.metered import is_metered
from gitmeta_client.trust import UpstreamClaim
from gitmeta_format import files
from gitmeta_format.errors import BadData, DownloadError, GitmetaError
from gitmeta_format.locations import levels_above
from gitmeta_format.repomd import Repomd, parse_repomd
from gitmeta_format.tree import SnapshotTree

__all__ = ["KeptOutdated", "LeftToDnf", "NotMirrored", "Result", "Snapshot", "fetched", "pull"]


class KeptOutdated(GitmetaError):
    """The pull failed, and `on_miss` says to go on with what the folder holds.

    "listed" does so where the metalink still lists it, "keep" always, and "auto" is "listed" on a
    metered link.
    """


class Result(NamedTuple):
    changed: bool
    snapshot: str  # empty if the folder holds dnf's own download
    fetched_bytes: int  # to and from sources; dnf would have asked upstream the same things
    full_bytes: int  # the full download, as repomd.xml states it
    server_checked: int  # when the server last heard from upstream; 0 if it did not say


class Snapshot(NamedTuple):
    """A snapshot in the store, for a caller that writes its own files."""

    tree: SnapshotTree
    id: str
    source: str  # without secrets
    fetched_bytes: int
    server_checked: int  # as in Result


def pull(
    request: Request, down: Optional[Down] = None, connections: Optional[Connections] = None
) -> Result:
    """Make request.folder hold the current snapshot. On an error it is left as it was.

    Pulls that are given the same `down` and `connections` share dead servers and live connections.
    """
    with _opened(request.store) as state, contextlib.closing(Connections()) as own:
        cached = read_cached(request)
        fetcher = Fetcher(
            request,
            state,
            {} if down is None else down,
            connections or own,
            cached,
            cached and cached.seed,
        )
        try:
            outcome = fetcher.run(lambda new: _write(request, new))
        except (DownloadError, BadData) as error:
            _settle_miss(request, state, fetcher, cached, error)
            raise
        finally:
            state.fetched_bytes += fetcher.finder.wire_bytes
        _renew_receipt(request, outcome, fetcher.claim)
        if fetcher.upstream and request.is_dnf_cache:
            fetcher.upstream.save_list(request.folder)
        full_bytes = outcome.repomd.download_bytes(request.types)
        state.full_bytes += full_bytes if outcome.changed else 0
        state.server_checked = outcome.pointer.checked if outcome.pointer else 0
    output = Output(request.folder)
    output.mark_checked()
    snapshot = output.receipt.snapshot if output.receipt else ""
    return Result(
        outcome.changed, snapshot, fetcher.finder.wire_bytes, full_bytes, state.server_checked
    )


@contextlib.contextmanager
def fetched(
    request: Request, repomd: Optional[Repomd] = None, seed: Optional[Path] = None
) -> Iterator[Snapshot]:
    """Yield the snapshot that has this repomd.xml, or else the current one. No folder is written.

    `seed` is a folder with an earlier repomd.xml and its files, to make the store from. The caller
    must check what it joins from the tree; if it raises BadData, the store is emptied.
    """
    with _opened(request.store) as state, contextlib.closing(Connections()) as connections:
        fetcher = Fetcher(request, state, {}, connections, None, _seed_in(seed), repomd)
        taken: List[Fetched] = []
        try:
            fetcher.run(taken.append)
        finally:
            state.fetched_bytes += fetcher.finder.wire_bytes
        new = taken[-1]
        try:
            yield Snapshot(
                new.tree,
                new.commit.snapshot,
                str(new.source),
                fetcher.finder.wire_bytes,
                new.pointer.checked,
            )
        except BadData:
            Store(request.store).wipe()
            raise


@contextlib.contextmanager
def _opened(store: Path) -> Iterator[State]:
    """Lock a store, and save its state afterwards, with the error if there was one."""
    store.mkdir(parents=True, exist_ok=True)
    with files.locked(store):
        os.utime(str(store))  # a store that is long unused is dropped
        state = read_state(store)
        state.error = ""
        try:
            yield state
        except GitmetaError as error:
            state.error = "" if isinstance(error, LeftToDnf) else str(error)
            raise
        finally:
            write_state(store, state)


def _seed_in(folder: Optional[Path]) -> Optional[Seed]:
    if folder is None:
        return None
    try:
        repomd = parse_repomd(files.read_file(folder / "repomd.xml"))
    except BadData:
        return None
    return Seed(repomd, repomd, folder)


def _write(request: Request, new: Fetched) -> None:
    from gitmeta_client.writing import (
        write_snapshot,  # a pull that finds no change needs none of it
    )

    write_snapshot(request, new)


def _renew_receipt(request: Request, outcome: Outcome, claim: Optional[UpstreamClaim]) -> None:
    """Note under which settings, and from which source, the folder's snapshot was just accepted."""
    output, pointer = Output(request.folder), outcome.pointer
    if not output.receipt:
        return
    receipt = output.receipt._replace(terms=request.terms)
    if pointer:
        source = str(outcome.source)
        receipt = receipt._replace(source=source, packages=pointer.packages, step=pointer.step)
    elif claim and claim.note:
        receipt = receipt._replace(step=claim.step or request.step)
    if request.is_dnf_cache and receipt.terms.pin and receipt.packages and receipt.levels < 0:
        receipt = receipt._replace(levels=_levels_above(output))
    files.write_file(output.receipt_path, render_receipt(receipt))


def _levels_above(output: Output) -> int:
    """Count by how many folders an href leads out of the repository, at most."""
    from gitmeta_format.compression.reading import decompressed  # only kept packages need this

    primary = parse_repomd(output.repomd).records["primary"]
    return levels_above(decompressed(output.folder / primary.href))


def _settle_miss(
    request: Request,
    state: State,
    fetcher: Fetcher,
    cached: Optional[CachedSnapshot],
    error: GitmetaError,
) -> None:
    """Raise KeptOutdated if the cache may stay. Otherwise count the download that dnf now makes."""
    on_miss = request.on_miss
    if on_miss == "auto":
        on_miss = (
            "listed" if fetcher.claim and fetcher.claim.metalink and is_metered() else "download"
        )
    reason = fetcher.why_cache_stays(on_miss)
    if reason:
        raise KeptOutdated(f"{error}; going on with the outdated metadata, since {reason}")
    policy = request.terms
    if request.is_dnf_cache and not policy.pin and (fetcher.claim or policy.trust):
        known = (fetcher.claim and fetcher.claim.mirrored) or (cached and cached.repomd)
        state.fallbacks += 1
        state.fallback_bytes += known.download_bytes(request.types) if known else 0
