"""Starting a user's cache from root's. It is a copy, which root's next refresh leaves alone."""

import shutil
from pathlib import Path
from typing import Optional, Sequence

from gitmeta_client.cache.aside import put_back, set_aside
from gitmeta_client.cache.output import Output, read_held, render_receipt
from gitmeta_format import files


def borrow(roots: Output, own: Output, types: Optional[Sequence[str]]) -> bool:
    """Copy these types of root's repodata, or all. Return whether they were new.

    With more types than dnf would have downloaded, a later run would skip a refresh that dnf makes.
    """
    theirs, ours, receipt = read_held(roots), read_held(own), roots.receipt
    if theirs is None:
        return False
    is_same = own.receipt == receipt if types is None else bool(ours and ours.has(types))
    if is_same and roots.upstream_repomd == own.upstream_repomd and (types or own.is_whole()):
        return False
    unwanted = [type for type in theirs.repomd.stored if type not in theirs.repomd.wanted(types)]
    skipped = {"repomd.xml", *(path.name for type in unwanted for path in theirs.files_of(type))}
    set_aside(own.folder)
    own.repodata.mkdir(parents=True)
    for path in roots.repodata.glob("[!.]*"):
        if path.name not in skipped and path.is_file():  # EL8's dnf makes a gen/ of its own
            shutil.copy2(str(path), str(own.repodata))
    for name in ("metalink.xml", "mirrorlist"):
        if (roots.folder / name).exists():
            files.write_file(own.folder / name, (roots.folder / name).read_bytes())
    if receipt and unwanted:
        sizes = {name: size for name, size in receipt.sizes.items() if name not in skipped}
        receipt = receipt._replace(sizes=sizes, left_out=sorted({*receipt.left_out, *unwanted}))
        files.write_file(own.repodata / roots.receipt_path.name, render_receipt(receipt))
    files.write_file(own.repodata / "repomd.xml", roots.repomd)
    return True


def end_loan(cache: Path, is_kept: bool) -> None:
    """Keep the copy of root's repodata, or go back to what the user had before it."""
    if not is_kept:
        shutil.rmtree(str(cache / "repodata"), ignore_errors=True)
    put_back(cache)
