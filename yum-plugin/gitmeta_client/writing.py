"""Writing a new snapshot to a folder: its repodata, its receipt, and dnf's parsed caches."""

import shutil
from typing import Optional

from gitmeta_client.cache.output import Receipt, receipt_name, render_receipt
from gitmeta_client.cache.store import Store
from gitmeta_client.outcome import Outcome
from gitmeta_client.request import Request
from gitmeta_client.solv.patch import SolvPatch
from gitmeta_format.errors import BadData
from gitmeta_format.repodata import RepodataWriter
from gitmeta_format.repomd import DNF_TYPES
from gitmeta_format.tree import Commit


def write(request: Request, store: Store, new: Outcome, before: Optional[Commit]) -> Outcome:
    """Raises BadData, and changes nothing, if the shards do not match upstream's checksums.

    `before` is where the store started from. Its objects are still there.
    """
    assert new.tree and new.commit and new.pointer
    tree, repomd = new.tree, new.tree.repomd
    if "primary" not in repomd.records:
        raise BadData("the snapshot's repomd.xml lists no primary")
    # Upstream may list a type that it lacks. Unless it was asked for, dnf would not notice either.
    optional = set(repomd.stored) - set(DNF_TYPES) if request.types is None else set()
    absent = sorted(optional - set(tree.types))
    wanted = [name for name in repomd.wanted(request.types) if name not in absent]
    left_out = [name for name in repomd.stored if name not in [*wanted, *absent]]
    folder, for_dnf = request.folder / "repodata", request.is_dnf_cache
    solv = request.solv._asdict() if request.solv else {}
    caches = {type: solv[type] for type in wanted if type in solv}
    patch = SolvPatch(caches, folder, store.objects, before.tree if before else None)
    writer = RepodataWriter(
        folder, tree, for_libsolv=for_dnf, keep_zchunk=for_dnf, zstd_of=store.objects.frame
    )
    with patch, writer:
        sizes = writer.add(wanted, patch.allow)
        if for_dnf:  # dnf would take a type that is not listed for one that upstream lacks
            writer.list_without_files(left_out)
        receipt = Receipt(
            terms=request.terms,
            source=str(new.source),
            snapshot=new.commit.snapshot,
            sizes=sizes,
            left_out=left_out,
            packages=new.pointer.packages,
            repomd=repomd.raw.decode("latin-1"),
            signature=tree.signature.decode("latin-1") if tree.signature else None,
            move=new.pointer.move,
            absent=absent,
        )
        writer.attach(receipt_name(writer.repomd), render_receipt(receipt))
        if for_dnf:  # under -C, EL8's dnf reads the groups that it has unpacked there, however old
            shutil.rmtree(str(folder / "gen"), ignore_errors=True)
        writer.finish()
        patched = patch.commit(writer.repomd)
    store.state.patched, store.state.declined = list(patched.types), patched.skipped
    return new._replace(is_untidy=patched.is_untidy)
