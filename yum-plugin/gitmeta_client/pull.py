"""One pull: learn what is current, fetch it, check it, and write it."""

import contextlib
import os
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from gitmeta_client import trust
from gitmeta_client.cache.cached import CachedSnapshot, read_cached
from gitmeta_client.cache.output import Output, Receipt, receipt_name, render_receipt
from gitmeta_client.cache.state import read_state, write_state
from gitmeta_client.cache.store import Store
from gitmeta_client.request import Request
from gitmeta_client.source import Source, parse_source, source_at
from gitmeta_client.transport.remote import Remote
from gitmeta_client.transport.upstream import Upstream
from gitmeta_client.transport.web import Unreachable, Web
from gitmeta_client.trust import UpstreamClaim
from gitmeta_format import files
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing, UsageError
from gitmeta_format.names import is_hash, parse_channel
from gitmeta_format.repodata import RepodataWriter
from gitmeta_format.repomd import Repomd, parse_repomd
from gitmeta_format.signature import verify_signature
from gitmeta_format.static import LOOKUP_FOLDER, Pointer
from gitmeta_format.tree import VIEWS, Commit, SnapshotTree, read_commit, view_for
from gitmeta_format.urls import join_url, origin

# Servers found unreachable, with the error. Sharing one between pulls spares them the same wait.
Down = Dict[Tuple[str, str], Unreachable]


class NotMirrored(GitmetaError):
    """No source was given for the repository, and none was found."""


class Result(NamedTuple):
    changed: bool
    snapshot: str  # empty if the folder holds dnf's own download
    fetched_bytes: int  # to and from sources; dnf would have asked upstream the same things
    full_bytes: int  # the full download, as repomd.xml states it
    server_checked: int  # when the server last heard from upstream; 0 if it did not say


def pull(request: Request, down: Optional[Down] = None) -> Result:
    """Make request.folder hold the current snapshot. On an error it is left as it was."""
    trust.check_terms(request.terms)
    request.store.mkdir(parents=True, exist_ok=True)
    with files.locked(request.store):
        os.utime(str(request.store))  # a store that is long unused is dropped
        puller = _Puller(request, {} if down is None else down)
        try:
            result = puller.run()
        except GitmetaError as error:
            write_state(request.store, puller.state._replace(error=str(error)))
            raise
        state = puller.state._replace(
            error="",
            server_checked=result.server_checked,
            fetched_bytes=puller.state.fetched_bytes + result.fetched_bytes,
            full_bytes=puller.state.full_bytes + (result.full_bytes if result.changed else 0),
        )
        write_state(request.store, state)
    Output(request.folder).mark_checked()
    return result


class _Puller:
    def __init__(self, request: Request, down: Down) -> None:
        self.state = read_state(request.store)
        self._request = request
        self._terms = request.terms
        self._down = down
        self._web = Web(request.network, request.limits)
        self._store = Store(request.store)
        self._held = read_cached(request)
        self._upstream: Optional[Upstream] = None
        self._word: Optional[UpstreamClaim] = None

    def run(self) -> Result:
        held, terms = self._held, self._terms
        if not (terms.trust or terms.pin):
            self._word = self._ask_upstream()
        if held and self._is_known_current(held) and self._keep(held):
            return self._finish(False, held.repomd, 0)
        errors: List[GitmetaError] = []
        for source in self._sources(errors):
            try:
                with self._reaching(source.url):
                    return self._pull_from(source)
            except (DownloadError, BadData) as error:
                errors.append(error)
        if len(errors) > 1:
            raise DownloadError("; ".join(dict.fromkeys(map(str, errors))))
        raise errors[0] if errors else NotMirrored("no gitmeta source has this repository")

    def _ask_upstream(self) -> Optional[UpstreamClaim]:
        request = self._request
        if request.upstream is None:
            return None
        held = self._held.repomd if self._held else None
        self._upstream = Upstream(request.upstream, request.limits, held, self.state)
        if not (request.sources or request.server or self._upstream.listing.sources):
            raise NotMirrored("its mirror list names no gitmeta source")
        word = self._upstream.word()
        self.state = self._upstream.state
        return word

    def _is_known_current(self, held: CachedSnapshot) -> bool:
        """Without asking any source."""
        if self._word:
            return self._word.sha256 == held.repomd.sha256 or self._word.is_current(held.repomd)
        receipt = held.output.receipt
        return receipt is not None and receipt.terms == self._terms and is_hash(self._terms.pin)

    @contextlib.contextmanager
    def _reaching(self, url: str) -> Iterator[None]:
        if origin(url) in self._down:
            raise self._down[origin(url)]
        try:
            yield
        except Unreachable as error:
            self._down[origin(url)] = error
            raise

    def _sources(self, errors: List[GitmetaError]) -> Iterator[Source]:
        """Lazily, since finding the last one costs a request."""
        request = self._request
        yield from request.sources
        for text in self._upstream.listing.sources if self._upstream else ():
            with contextlib.suppress(UsageError):
                source = parse_source(text)._replace(pin="")
                yield from [source] if source not in request.sources else []
        if request.sources or not (request.server and self._word):
            return
        if self.state.channel:
            yield source_at(request.server, parse_channel(self.state.channel))
        try:
            with self._reaching(request.server):
                url = join_url(request.server, f"{LOOKUP_FOLDER}/{self._word.sha256}")
                name = parse_channel(self._web.read(url).decode("latin-1").strip()[:300])
        except (Missing, UsageError):
            return
        except (DownloadError, BadData) as error:
            errors.append(error)
            return
        if str(name) != self.state.channel:
            yield source_at(request.server, name)

    def _pull_from(self, source: Source) -> Result:
        have, newest_seen = self._stored()
        # Having paid for a wider view, following it costs less than paying again later.
        view = max(view_for(self._request.types), have.view if have else "core", key=VIEWS.index)
        remote = Remote(self._web, source, view, self._request.transport)
        pointer = remote.find(self._word.sha256 if self._word else None)

        held = self._held
        if held and _shows(held, pointer, have) and self._keep(held, pointer):
            return self._finish(False, held.repomd, pointer.checked)
        if self.state.channel not in ("", str(source.name)):
            newest_seen = 0  # the user chose another channel
        elif held:
            newest_seen = max(newest_seen, held.repomd.timestamp)
        try:
            repomd = self._take(source, remote, pointer, have, newest_seen)
        except (DownloadError, BadData) as error:
            if isinstance(error, Unreachable) or not self._store.is_damaged():
                raise
            self._store.wipe()
            repomd = self._take(source, remote, pointer, None, newest_seen)
        self.state = self.state._replace(channel=str(source.name))
        return self._finish(True, repomd, pointer.checked)

    def _stored(self) -> Tuple[Optional[Commit], int]:
        """The commit in the store, and the timestamp of its repomd.xml."""
        current = self._store.current
        if current:
            with contextlib.suppress(BadData), self._store.reader() as read:
                commit = read_commit(read, current)
                return commit, SnapshotTree(read, commit.tree).repomd.timestamp
        self._store.wipe()
        return None, 0

    def _take(
        self, source: Source, remote: Remote, pointer: Pointer, have: Optional[Commit], seen: int
    ) -> Repomd:
        try:
            remote.fetch(self._store, pointer, have)
            with self._store.reader() as read:
                commit = read_commit(read, pointer.commit)
                tree = SnapshotTree(read, commit.tree, self._request.limits)
                self._check(tree.repomd, tree.signature, commit.snapshot)
                self._check_order(tree.repomd, seen)
                self._write(tree, source, commit.snapshot, pointer.packages)
        except GitmetaError as error:
            self._store.drop_unverified()
            if isinstance(error, BadData):
                self._store.drop_incoming()
            raise
        self._store.keep(commit.id)
        return tree.repomd

    def _check(self, repomd: Repomd, signature: Optional[bytes], snapshot: str) -> None:
        request = self._request
        trust.check_pin(self._terms.pin, repomd, snapshot)
        if self._word:
            trust.check_word(self._word, repomd)
        if request.keys:
            web = Web(request.upstream.network if request.upstream else request.network)
            verify_signature(
                repomd.raw, signature, request.keys.load(request.store / "keys", web.read)
            )

    def _check_order(self, repomd: Repomd, newest_seen: int) -> None:
        if self._terms.pin or self._request.allow_rollback or repomd.timestamp >= newest_seen:
            return
        trust.check_order(self._word or self._ask_upstream(), repomd, newest_seen)

    def _keep(self, held: CachedSnapshot, pointer: Optional[Pointer] = None) -> bool:
        """Whether what the folder holds can stay. The rules hold for it too."""
        receipt = held.output.receipt
        if not held.serves(self._request):
            return False
        if receipt is None:
            return not self._terms.pin  # dnf checks the signature of its own download
        try:
            self._check(held.repomd, held.signature, receipt.snapshot)
        except BadData:
            return False
        packages = pointer.packages if pointer else receipt.packages
        receipt = receipt._replace(terms=self._terms, packages=packages)
        files.write_file(held.output.receipt_path, render_receipt(receipt))
        return True

    def _write(self, tree: SnapshotTree, source: Source, snapshot: str, packages: bool) -> None:
        wanted = tree.repomd.wanted(self._request.types)
        if "primary" not in tree.repomd.records:
            raise BadData("the snapshot's repomd.xml lists no primary")
        with RepodataWriter(self._request.folder / "repodata", tree) as writer:
            writer.add(wanted)
            records = parse_repomd(writer.repomd).records.values()
            receipt = Receipt(
                terms=self._terms,
                source=str(source),
                snapshot=snapshot,
                sizes={record.href.rpartition("/")[2]: record.size or 0 for record in records},
                left_out=[name for name in tree.repomd.stored if name not in wanted],
                packages=packages,
                repomd=tree.repomd.raw.decode("latin-1"),
                signature=tree.signature.decode("latin-1") if tree.signature else None,
            )
            writer.attach(receipt_name(writer.repomd), render_receipt(receipt))
            writer.finish()

    def _finish(self, changed: bool, repomd: Repomd, server_checked: int) -> Result:
        request = self._request
        if self._upstream and request.is_dnf_cache:
            self._upstream.save_list(request.folder)
        receipt = Output(request.folder).receipt
        return Result(
            changed=changed,
            snapshot=receipt.snapshot if receipt else "",
            fetched_bytes=self._web.wire_bytes,
            full_bytes=repomd.download_bytes(request.types),
            server_checked=server_checked,
        )


def _shows(held: CachedSnapshot, pointer: Pointer, have: Optional[Commit]) -> bool:
    """Whether the pointer leads to what the folder holds."""
    if pointer.repomd:
        return pointer.repomd == held.repomd.sha256
    receipt = held.output.receipt
    return bool(have and receipt and (have.id, have.snapshot) == (pointer.commit, receipt.snapshot))
