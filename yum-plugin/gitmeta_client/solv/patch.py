"""Bringing a repository's solv caches up to date while a pull writes its XML."""

import contextlib
import os
import threading
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, BinaryIO, Dict, NamedTuple, Optional, Tuple

from gitmeta_client.cache.objects import LooseObjects
from gitmeta_client.solv import library, seals, updateinfo
from gitmeta_client.solv.changes import Shards, all_records, compare
from gitmeta_client.solv.filelists import Filelists, PackageOrder
from gitmeta_client.solv.primary import Primary
from gitmeta_client.solv.seals import Unpatchable
from gitmeta_client.solv.sources import in_frames, in_store
from gitmeta_format import files
from gitmeta_format.errors import BadData, GitmetaError
from gitmeta_format.limits import MIB
from gitmeta_format.repodata import VerifiedFile
from gitmeta_format.repomd import parse_repomd
from gitmeta_format.tree import REPOMD_FILE

LONGEST_WAIT_SECONDS = 120
# The added records are held in memory. Past this much of the old XML, dnf's own parse is as good.
_MOST_ADDED_SHARE = 0.25
_ALWAYS_PATCHED_BYTES = 8 * MIB


class Patched(NamedTuple):
    types: Tuple[str, ...] = ()
    skipped: Dict[str, str] = {}  # noqa: RUF012  why dnf must parse, by type
    is_untidy: bool = False  # the filelists cache holds enough garbage for an idle run to rebuild


class SolvPatch(contextlib.ExitStack):
    """Patches the caches that belong to the repomd.xml now in `folder`, each in a thread.

    Make it before that file is replaced. Call `allow` for each new file once it is verified, and
    `commit` once the new repomd.xml is in place. Nothing here raises an error: a cache that is not
    patched no longer matches repomd.xml, so dnf rebuilds it. `old_tree` is needed only where
    gitmeta did not write the old XML, as after dnf's own download.
    """

    def __init__(
        self, caches: Dict[str, Path], folder: Path, objects: LooseObjects, old_tree: Optional[str]
    ) -> None:
        super().__init__()
        self._objects, self._old_tree = objects, old_tree
        self._old_repomd = files.read_file(folder / REPOMD_FILE)
        self._caches: Dict[str, Path] = {}
        self._old_xml: Dict[str, BinaryIO] = {}
        self._drafts: Dict[str, BinaryIO] = {}
        # The threads wait for the new XML by type, for "repomd", and for primary's "packages".
        self._news: Dict[str, "Future[Any]"] = {
            name: Future() for name in (*caches, "repomd", "packages")
        }
        self._done: Dict[str, "Future[bool]"] = {}  # whether the draft is untidy
        self._skipped: Dict[str, str] = {}
        self.callback(self._tell_nothing_more)
        with contextlib.suppress(BadData, OSError, KeyError):
            self._records = parse_repomd(self._old_repomd).records
            for type, cache in caches.items():
                if type in self._records and cache.exists() and caches["primary"].exists():
                    self._open(type, cache, folder / self._records[type].href.rpartition("/")[2])
        for type in self._done:  # unlike a pool's, these threads do not keep dnf from ending
            threading.Thread(target=self._run, args=[type], daemon=True).start()

    def allow(self, file: VerifiedFile) -> None:
        """Let the patch read a type's new XML."""
        if file.type in self._done:
            self._news[file.type].set_result(self.enter_context(file.draft.open("rb")))

    def commit(self, repomd: bytes) -> Patched:
        """Wait for the drafts and put them in place, each with one rename."""
        self._news["repomd"].set_result(repomd)
        self._tell_nothing_more()
        wait(self._done.values(), LONGEST_WAIT_SECONDS)
        skipped, is_untidy = self._skipped, False
        for type, done in self._done.items():
            try:
                if not done.done():
                    raise Unpatchable(f"patching took more than {LONGEST_WAIT_SECONDS} seconds")
                is_untidy |= done.result()
                seals.stamp(self._drafts[type], repomd)
                _draft_path(self._caches[type]).replace(self._caches[type])
                seals.seal(self._caches[type])
            except Exception as error:
                is_expected = isinstance(error, (GitmetaError, OSError))
                skipped[type] = str(error) if is_expected else f"patching failed ({error!r})"
        return Patched(tuple(sorted(set(self._done) - set(skipped))), skipped, is_untidy)

    def _open(self, type: str, cache: Path, xml: Path) -> None:
        self.callback(files.remove, _draft_path(cache))
        if _draft_path(cache).exists():  # this patch might end the process too
            self._skipped[type] = "the last patch was cut off"
            return
        if xml.exists():
            self._old_xml[type] = self.enter_context(xml.open("rb"))
        self._drafts[type] = self.enter_context(_draft_path(cache).open("x+b"))
        os.fchmod(self._drafts[type].fileno(), cache.stat().st_mode)
        self._caches[type], self._done[type] = cache, Future()

    def _tell_nothing_more(self) -> None:
        for name, news in self._news.items():
            if not news.done() and (name != "packages" or "primary" not in self._done):
                news.set_exception(Unpatchable("this pull did not write it"))

    def _run(self, type: str) -> None:
        try:
            cache = seals.open_sealed(self._caches[type], self._old_repomd)
            with cache, library.SolvRepo() as repo:
                is_untidy = self._patch(type, cache.fileno(), repo, self._drafts[type])
            self._done[type].set_result(is_untidy)
        except Exception as error:
            self._done[type].set_exception(error)
            if type == "primary" and not self._news["packages"].done():
                self._news["packages"].set_exception(Unpatchable("primary was not patched"))

    def _patch(self, type: str, cache: int, repo: library.SolvRepo, draft: BinaryIO) -> bool:
        primary = Primary(cache, repo) if type == "primary" else None  # both before the wait
        filelists = Filelists(cache, repo) if type == "filelists" else None
        if type == "updateinfo":  # primary takes longer, and needs Python's lock until then
            wait([self._news["packages"]])
        old, new = self._old_shards(type), in_frames(self._news[type].result())
        if new is None:
            raise Unpatchable("the XML was not written as zstd frames")
        share = int((self._records[type].open_size or 0) * _MOST_ADDED_SHARE)
        changes = compare(type, old, new, max(share, _ALWAYS_PATCHED_BYTES))
        if filelists:
            return filelists.write(changes, self._news["packages"].result(), draft)
        if primary is None:
            updateinfo.patch(cache, changes, draft)
            return False
        primary.load(changes, all_records(type, new))
        known = repo.checksums() if "filelists" in self._done else []
        kept = [known[number] for number in changes.order] if known else []
        self._news["packages"].set_result(PackageOrder(known[: changes.old_count], kept))
        primary.write(self._news["repomd"].result(), draft)
        return False

    def _old_shards(self, type: str) -> Shards:
        """Find the XML that a cache was built from, in gitmeta's own file or else in the store."""
        framed = in_frames(self._old_xml[type]) if type in self._old_xml else None
        return framed or in_store(self._objects, self._old_tree, self._records[type])


def _draft_path(cache: Path) -> Path:
    """Keep the cache's suffix, so that `dnf clean` removes a draft that was left behind."""
    return cache.with_name(f".draft-{cache.name}")
