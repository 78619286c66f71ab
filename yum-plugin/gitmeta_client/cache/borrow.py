"""Starting a user's cache from root's. It is a copy, which root's next refresh leaves alone."""

import shutil

from gitmeta_client.cache.output import Output
from gitmeta_format import files


def borrow(roots: Output, own: Output) -> bool:
    """Copy root's repodata, with the time of its last check. Return whether it was another."""
    if (roots.repomd, roots.receipt) == (own.repomd, own.receipt) and own.is_whole():
        own.mark_checked(roots.checked)
        return False
    shutil.rmtree(str(own.repodata), ignore_errors=True)
    own.repodata.mkdir(parents=True)
    for path in roots.repodata.glob("[!.]*"):
        if path.name != "repomd.xml" and path.is_file():  # EL8's dnf makes a gen/ of its own
            shutil.copy2(str(path), str(own.repodata))
    for name in ("metalink.xml", "mirrorlist"):
        if (roots.folder / name).exists():
            files.write_file(own.folder / name, (roots.folder / name).read_bytes())
    files.write_file(own.repodata / "repomd.xml", roots.repomd)
    return True
