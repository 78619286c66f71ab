"""Writing a fetched snapshot to a folder: its repodata, its receipt, and dnf's parsed caches."""

from gitmeta_client.cache.output import Receipt, receipt_name, render_receipt
from gitmeta_client.cache.store import Store
from gitmeta_client.fetcher import Fetched
from gitmeta_client.request import Request
from gitmeta_client.solv.patch import SolvPatch
from gitmeta_format.errors import BadData
from gitmeta_format.repodata import RepodataWriter
from gitmeta_format.repomd import DNF_TYPES, parse_repomd


def write_snapshot(request: Request, new: Fetched) -> None:
    """Raises BadData, and changes nothing, if the shards do not match upstream's checksums."""
    tree, repomd = new.tree, new.tree.repomd
    if "primary" not in repomd.records:
        raise BadData("the snapshot's repomd.xml lists no primary")
    # Upstream may list a type that it lacks. Unless it was asked for, dnf would not notice either.
    optional = set(repomd.stored) - set(DNF_TYPES) if request.types is None else set()
    absent = sorted(optional - set(tree.types))
    wanted = [name for name in repomd.wanted(request.types) if name not in absent]
    folder, for_dnf = request.folder / "repodata", request.is_dnf_cache
    objects, old_tree = Store(request.store).objects, new.before.tree if new.before else None
    writer = RepodataWriter(
        folder, tree, for_libsolv=for_dnf, keep_zchunk=for_dnf, zstd_of=objects.frame
    )
    with SolvPatch(request.solv, folder, objects, old_tree, request.may_crash) as patch, writer:
        writer.add(wanted, patch.allow)
        records = parse_repomd(writer.repomd).records.values()
        receipt = Receipt(
            terms=request.terms,
            source=str(new.source),
            snapshot=new.commit.snapshot,
            sizes={record.href.rpartition("/")[2]: record.size or 0 for record in records},
            left_out=[name for name in repomd.stored if name not in [*wanted, *absent]],
            packages=new.pointer.packages,
            repomd=repomd.raw.decode("latin-1"),
            signature=tree.signature.decode("latin-1") if tree.signature else None,
            step=new.pointer.step,
            absent=absent,
        )
        writer.attach(receipt_name(writer.repomd), render_receipt(receipt))
        writer.finish()
        patch.commit(writer.repomd)
