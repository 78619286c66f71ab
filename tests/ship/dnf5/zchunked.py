"""A series that also lists its metadata as zchunk files, as Fedora's repositories do."""

import re
from pathlib import Path

from gitmeta_bench import tools
from gitmeta_bench.series import Series
from gitmeta_bench.zck import ZckWriter
from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.repomd import REPOMD_PATH, Record


def add_zchunk(series: Series, out: Path) -> None:
    """Write each snapshot to a folder in `out`, with a TYPE_zck beside each of its types."""
    writer = ZckWriter()
    for snapshot in series.snapshots:
        folder, records = out / snapshot.label, snapshot.repomd.wanted(series.types)
        for record in records.values():
            files.write_file(folder / record.href, snapshot.path(record).read_bytes())
        drafts = {type: folder / f"repodata/{type}.xml.zck" for type in records}
        writer.write(snapshot, drafts)
        added = "".join(_publish(drafts[type], record) for type, record in records.items())
        repomd = snapshot.repomd.raw.replace(b"</repomd>", f"{added}</repomd>".encode())
        files.write_file(folder / REPOMD_PATH, repomd)


def _publish(draft: Path, original: Record) -> str:
    """Name a .zck file after its checksum, and return its element for repomd.xml."""
    digest, size = sha256(draft.read_bytes()), draft.stat().st_size
    header = dict(re.findall(r"^Header (\w+): (\w+)$", _describe(draft), re.MULTILINE))
    path = draft.rename(draft.with_name(f"{digest}-{draft.name}"))
    assert original.open_checksum
    return (
        f'<data type="{original.type}_zck"><checksum type="sha256">{digest}</checksum>'
        f'<open-checksum type="sha256">{original.open_checksum.digest}</open-checksum>'
        f'<header-checksum type="sha256">{header["checksum"]}</header-checksum>'
        f'<location href="repodata/{path.name}"/><timestamp>{original.timestamp}</timestamp>'
        f"<size>{size}</size><open-size>{original.open_size}</open-size>"
        f"<header-size>{header['size']}</header-size></data>\n"
    )


def _describe(path: Path) -> str:
    return tools.run(["zck_read_header", path]).stdout
