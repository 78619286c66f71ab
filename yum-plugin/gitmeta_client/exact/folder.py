"""`gitmeta-client pull --exact`: keeping a copy of upstream's own repodata folder current."""

import contextlib
import shutil
import time
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Optional

from gitmeta_client.cache.output import Output
from gitmeta_client.cache.state import SavedState
from gitmeta_client.cache.store import Store
from gitmeta_client.exact.make import Made, Maker
from gitmeta_client.exact.memory import time_download
from gitmeta_client.exact.originals import Originals, file_name
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.transport.upstream import Upstream
from gitmeta_client.transport.web import Web
from gitmeta_format import files
from gitmeta_format.checksum import Digest
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing
from gitmeta_format.repomd import DNF_TYPES, Record, Repomd
from gitmeta_format.tree import REPOMD_FILE, SIGNATURE_FILE
from gitmeta_format.urls import join_url

_STAGE = ".gitmeta-new"  # beside repodata/, so that its files can be renamed into place
_KEY_FILE = "repomd.xml.key"  # SUSE's; no snapshot has it, so one that was put there stays


class ExactResult(NamedTuple):
    repomd: Repomd
    made: Made
    downloaded: Dict[str, str]  # why a file came from upstream, by type
    left_out: Dict[str, str]  # why the folder lacks a file, by type
    snapshot: str = ""  # empty if no source was asked
    fetched_bytes: int = 0
    server_checked: int = 0

    @property
    def downloaded_bytes(self) -> int:
        return sum(self.repomd.records[type].size or 0 for type in self.downloaded)


def pull_exact(request: Request, bandwidth: float = 0) -> ExactResult:
    """Make request.folder/repodata hold upstream's repomd.xml, its signature and its own files.

    What cannot be made is downloaded, if the request follows an upstream. Otherwise a second
    encoding such as primary_db is left out, and any other file is an error. On an error the folder
    is left as it was.
    """
    with _staging(request.folder) as stage, Store(request.store).opened() as store:
        copy = _Copy(request, store, stage)
        if request.upstream and request.terms.follows_upstream:
            result = copy.with_upstream(request.upstream, bandwidth)
        else:
            result = copy.from_sources_alone()._replace(server_checked=store.state.server_checked)
        return result._replace(snapshot=copy.maker.snapshot, fetched_bytes=copy.maker.fetched_bytes)


@contextlib.contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    stage = folder / _STAGE
    folder.mkdir(parents=True, exist_ok=True)
    with files.locked(folder):
        shutil.rmtree(str(stage), ignore_errors=True)  # a killed run may have left it
        stage.mkdir()
        try:
            yield stage
        finally:
            shutil.rmtree(str(stage))


class _Copy:
    def __init__(self, request: Request, store: Store, stage: Path) -> None:
        self._request, self._state, self._stage = request, store.state, stage
        self._repodata = request.folder / "repodata"
        # An ordinary pull writes files of its own, which say nothing of upstream's compressor.
        self._old = Originals(stage if Output(request.folder).receipt else self._repodata)
        self.maker = Maker(request, store, self._old, stage)

    def from_sources_alone(self) -> ExactResult:
        tree = self.maker.fetch(self._request)
        made = self.maker.make_all(tree, self._lacking(tree.repomd))
        for type, reason in made.declined.items():
            if type in tree.types:
                raise GitmetaError(f"{type}: {reason}; name an upstream to download it from")
        self._switch(tree.repomd, tree.signature, made.declined)
        return ExactResult(tree.repomd, made, {}, made.declined)

    def with_upstream(self, config: UpstreamConfig, bandwidth: float) -> ExactResult:
        web = Web(config.network, self._request.limits)
        upstream = Upstream(config, web, self._old.repomd)
        repomd = upstream.current_repomd()
        if repomd is None:
            raise DownloadError("no mirror has a repomd.xml that the metalink lists")
        signature = self._signature(upstream, repomd)
        lacking = self._lacking(repomd)
        try:
            made = self.maker.make_if_cheaper(repomd, lacking, bandwidth)
        except (DownloadError, BadData) as error:
            made = Made([], {record.type: str(error) for record in lacking})
        result = ExactResult(repomd, made, {}, {})
        for type, reason in made.declined.items():
            try:
                _download(upstream, repomd.records[type], self._stage, self._state)
                result.downloaded[type] = reason
            except Missing as error:
                if type in DNF_TYPES:
                    raise
                result.left_out[type] = str(error)
        self._switch(repomd, signature, result.left_out)
        return result

    def _signature(self, upstream: Upstream, repomd: Repomd) -> Optional[bytes]:
        """Download the signature from the mirror that sent repomd.xml, and check it on demand."""
        signature, keys = upstream.signature(), self._request.keys
        kept = self._request.store / "keys"
        fault = keys and keys.fault(repomd.raw, signature, kept, upstream.web.read)
        if fault:
            raise BadData(fault)
        return signature

    def _wanted(self, repomd: Repomd) -> List[Record]:
        types = self._request.types
        return [r for r in repomd.records.values() if types is None or r.type in types]

    def _lacking(self, repomd: Repomd) -> List[Record]:
        for record in self._wanted(repomd):
            if file_name(record) is None:
                raise BadData(
                    f"repomd.xml puts {record.type} at {record.href[:80]!r}, "
                    "which is not a plain name in repodata/"
                )
        return [record for record in self._wanted(repomd) if not self._old.holds(record)]

    def _switch(self, repomd: Repomd, signature: Optional[bytes], absent: Dict[str, str]) -> None:
        """Put the new files in place, then repomd.xml, and only then remove the old ones."""
        self._repodata.mkdir(exist_ok=True)
        for path in self._stage.iterdir():
            path.replace(self._repodata / path.name)
        keep = {REPOMD_FILE, _KEY_FILE}
        keep.update(str(file_name(r)) for r in self._wanted(repomd) if r.type not in absent)
        if signature is not None:
            files.write_file(self._repodata / SIGNATURE_FILE, signature)
            keep.add(SIGNATURE_FILE)
        files.write_file(self._repodata / REPOMD_FILE, repomd.raw)
        for path in self._repodata.iterdir():
            if path.name not in keep and not path.is_dir():
                files.remove(path)


def _download(upstream: Upstream, record: Record, folder: Path, state: SavedState) -> None:
    """Get one file from the first mirror that has it whole, and note the link's speed."""
    errors: List[GitmetaError] = []
    for mirror in upstream.mirrors():
        url, limit = join_url(mirror, record.href), upstream.web.limits.download_bytes
        digest, started = Digest(record.checksum.kind), time.monotonic()
        try:
            with files.replacing(folder / str(file_name(record))) as file:
                with upstream.web.open(url, limit) as reply:
                    file.writelines(digest.watch(reply.chunks))
                digest.expect(record.checksum, f"upstream's {record.type}")
        except (DownloadError, BadData) as error:
            errors.append(error)
            continue
        time_download(state, digest.size, time.monotonic() - started)
        return
    raise errors[0]
