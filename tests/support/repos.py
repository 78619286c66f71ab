"""Made-up repodata, for tests that need no real RPM."""

import bz2
import gzip
import hashlib
import io
import lzma
import subprocess
from pathlib import Path

from gitmeta_format.repomd import parse_repomd

HEADER = b'<?xml version="1.0" encoding="UTF-8"?>\n'
NAMESPACE = "http://linux.duke.edu/metadata"


def gzip_bytes(data):
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", mtime=0) as file:
        file.write(data)
    return buffer.getvalue()


def zstd(data, *options):
    command = ["zstd", "-qc", *options]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


COMPRESS = {"": bytes, ".gz": gzip_bytes, ".xz": lzma.compress, ".bz2": bz2.compress, ".zst": zstd}
DECOMPRESS = {
    ".gz": gzip.decompress,
    ".xz": lzma.decompress,
    ".bz2": bz2.decompress,
    ".zst": lambda data: zstd(data, "-d", "--long=31"),
}


def pkgid(name, version, build=""):
    return hashlib.sha256(f"{name}-{version}{build}".encode()).hexdigest()


def package(name, version="1", build="", summary="A package", location=None):
    location = location or f'href="{name}-{version}-1.noarch.rpm"'
    return f"""<package type="rpm">
  <name>{name}</name>
  <arch>noarch</arch>
  <version epoch="0" ver="{version}" rel="1"/>
  <checksum type="sha256" pkgid="YES">{pkgid(name, version, build)}</checksum>
  <summary>{summary}</summary>
  <description>{pkgid(name, "about")}</description>
  <time file="1700000000" build="1700000000"/>
  <size package="1000" installed="1000" archive="1000"/>
  <location {location}/>
  <format/>
</package>
""".encode()


def primary(records, count=None):
    count = len(records) if count is None else count
    start = (
        f'<metadata xmlns="{NAMESPACE}/common" xmlns:rpm="{NAMESPACE}/rpm" packages="{count}">\n'
    )
    return HEADER + start.encode() + b"".join(records) + b"</metadata>\n"


def metadata(versions):
    """primary, filelists, other and updateinfo for {name: version}."""

    def listing(root, namespace, body):
        records = "".join(
            f'<package pkgid="{pkgid(name, version)}" name="{name}" arch="noarch">\n'
            f'  <version epoch="0" ver="{version}" rel="1"/>\n  {body.format(name)}\n</package>\n'
            for name, version in versions.items()
        )
        start = f'<{root} xmlns="{NAMESPACE}/{namespace}" packages="{len(versions)}">\n'
        return HEADER + f"{start}{records}</{root}>\n".encode()

    advisory = f'<update type="security">\n<id>TEST-{len(versions)}</id>\n</update>\n'
    return {
        "primary": primary([package(name, version) for name, version in versions.items()]),
        "filelists": listing("filelists", "filelists", "<file>/usr/share/{}</file>"),
        "other": listing("otherdata", "other", '<changelog author="a" date="1">{}</changelog>'),
        "updateinfo": HEADER + f"<updates>\n{advisory}</updates>\n".encode(),
    }


def on_day(day, packages=200):
    """The metadata of a repository in which one package is upgraded each day."""
    versions = {f"pkg{n:04}": 1 + (day + packages - 1 - n) // packages for n in range(packages)}
    return metadata(versions)


def write_repo(folder, files, timestamp=1, suffix=".gz", kind="sha256", opened=True, edit=bytes):
    """Write folder/repodata for {type: plain bytes}. `edit` may change repomd.xml."""
    repodata = Path(folder) / "repodata"
    repodata.mkdir(parents=True, exist_ok=True)

    def checksum(tag, data):
        digest = hashlib.new("sha1" if kind == "sha" else kind, data).hexdigest()
        return f'<{tag} type="{kind}">{digest}</{tag}>'

    records = ""
    for type, plain in files.items():
        packed = COMPRESS[suffix](plain)
        name = f"{hashlib.sha256(packed).hexdigest()[:16]}-{type}.xml{suffix}"
        (repodata / name).write_bytes(packed)
        records += f'<data type="{type}">{checksum("checksum", packed)}'
        if opened and suffix:
            records += f"{checksum('open-checksum', plain)}<open-size>{len(plain)}</open-size>"
        records += f'<location href="repodata/{name}"/><timestamp>{timestamp}</timestamp>'
        records += f"<size>{len(packed)}</size></data>\n"
    repomd = HEADER + f'<repomd xmlns="{NAMESPACE}/repo">\n{records}</repomd>\n'.encode()
    (repodata / "repomd.new").write_bytes(edit(repomd))
    (repodata / "repomd.new").replace(repodata / "repomd.xml")
    return Path(folder)


def read_repomd(folder):
    return parse_repomd((Path(folder) / "repodata/repomd.xml").read_bytes())


def file_of(folder, type):
    return Path(folder) / read_repomd(folder).records[type].href


def read_repo(folder, is_partial=False):
    """{type: plain bytes} of the types that gitmeta stores, each checked against its checksum."""
    found = {}
    for type, record in read_repomd(folder).stored.items():
        path = Path(folder) / record.href
        if is_partial and not path.exists():  # as in dnf's cache
            continue
        packed = path.read_bytes()
        assert record.checksum.matches(packed), path
        found[type] = DECOMPRESS.get(path.suffix, bytes)(packed)
    return found


def metalink(mirrors, *repomds):
    """A metalink as MirrorManager writes it: the current repomd.xml, then the alternates."""
    current, *alternates = [
        f"<mm0:timestamp>1</mm0:timestamp><size>{len(raw)}</size><verification>"
        f'<hash type="sha256">{hashlib.sha256(raw).hexdigest()}</hash></verification>'
        for raw in repomds
    ]
    older = "".join(f"<mm0:alternate>{text}</mm0:alternate>" for text in alternates)
    urls = "".join(
        f'<url protocol="http" type="http" preference="{100 - n}">{url}/repodata/repomd.xml</url>'
        for n, url in enumerate(mirrors)
    )
    return (
        '<metalink version="3.0" xmlns="http://www.metalinker.org/" '
        'xmlns:mm0="http://fedorahosted.org/mirrormanager"><files><file name="repomd.xml">'
        f"{current}<mm0:alternates>{older}</mm0:alternates><resources>{urls}</resources>"
        "</file></files></metalink>\n"
    ).encode()
