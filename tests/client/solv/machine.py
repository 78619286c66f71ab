"""A client's cache, updated as a pull updates it and compared with one built from scratch."""

import contextlib
import shutil

from gitmeta_client.cache.objects import LooseObjects
from gitmeta_client.request import SolvFiles
from gitmeta_client.solv import seals
from gitmeta_client.solv.patch import SolvPatch
from gitmeta_format import files
from gitmeta_format.repodata import RepodataWriter
from gitmeta_format.tree import SnapshotTree
from tests.client.solv import reference
from tests.support.trees import write_tree

ALL = ("filelists", "primary", "updateinfo")


def solv_files(folder):
    return SolvFiles(*(folder / name for name in ("r.solv", "r-files.solvx", "r-updates.solvx")))


class Machine:
    def __init__(self, folder, userdata=reference.HAS_USERDATA):
        self.folder, self.userdata = folder, userdata
        self.solv, self.fresh = solv_files(folder / "solv"), solv_files(folder / "fresh")
        self.objects = LooseObjects(folder / "store")
        self.tree = None

    def pull(self, content, before_commit=lambda patch: None, for_libsolv=True, **tree_options):
        """Write {type: plain bytes} to repodata/, and patch the caches."""
        new = write_tree(self.objects, content, **tree_options)
        tree, repodata = SnapshotTree(self.objects.read, new), self.folder / "repodata"
        writer = RepodataWriter(repodata, tree, for_libsolv=for_libsolv)
        caches = {type: cache for type, cache in self.solv._asdict().items() if type in content}
        with SolvPatch(caches, repodata, self.objects, self.tree) as patch, writer:
            writer.add(content, patch.allow)
            writer.finish()
            self.tree = new
            before_commit(patch)
            return patch.commit(writer.repomd)

    def start(self, content, resolves=False, **options):
        self.pull(content, **options)
        with self.sealing():
            reference.build(self.folder, self.solv, self.userdata)
            if resolves:
                reference.add_file_provides(self.folder, self.solv, self.userdata)
        return self

    @contextlib.contextmanager
    def sealing(self):
        """Do as the plugin does around dnf's load."""
        earlier = [f"{seals.stamp_of(cache)}:{cache}" for cache in self.solv]
        yield
        seals.seal_parsed(earlier)

    def accepted(self):
        """The types whose cache dnf would use as it is."""
        return tuple(
            type for type in ALL if reference.belongs(getattr(self.solv, type), self.folder)
        )

    def update(self, content, resolves=True, **options):
        """Pull, check that each cache is either right or ignored, and go on as dnf would.

        A dnf that `resolves` file dependencies writes primary's cache again. makecache does not.
        """
        patched = self.pull(content, **options)
        assert self.accepted() == patched.types
        shutil.rmtree(str(self.fresh.primary.parent), ignore_errors=True)
        reference.build(self.folder, self.fresh, self.userdata)
        for type, ours, fresh in zip(SolvFiles._fields, self.solv, self.fresh):
            if type in patched.types:
                assert_same(ours, fresh)
            elif fresh.exists():
                with self.sealing():
                    files.write_file(ours, fresh.read_bytes())
            elif ours.exists():
                ours.unlink()
        as_patched = self.solv.primary.read_bytes()
        for solv in (self.solv, self.fresh):
            reference.add_file_provides(self.folder, solv, self.userdata)
        assert_same(self.solv.primary, self.fresh.primary)
        if not resolves:
            files.write_file(self.solv.primary, as_patched)
        return patched


def assert_same(ours, fresh):
    found, expected = reference.dump(ours), reference.dump(fresh)
    for one, other in zip(found, expected):
        assert one == other, f"{ours.name}:\n{one}\nbut a fresh build has\n{other}"
    assert len(found) == len(expected)
