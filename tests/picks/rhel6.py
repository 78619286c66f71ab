"""RHEL 6 as it might have been before its security fixes, and its packages for rpmbuild."""

import hashlib
import re
from types import SimpleNamespace

import createrepo_c
import solv

from gitmeta_bench import records, repodata
from gitmeta_bench.series import Snapshot
from gitmeta_mirror.rpm.evr import evr_key
from tests.support import repos

VERSION = re.compile(rb'ver="([^"]*)" rel="([^"]*)"')
SOURCE = re.compile(rb"<rpm:sourcerpm>[^<]*")


def security_fixes(folder):
    """For each advisory, its packages."""
    updateinfo = createrepo_c.UpdateInfo()
    createrepo_c.xml_parse_updateinfo(str(repos.file_of(folder, "updateinfo")), updateinfo)
    return {
        update.id: [
            (p.name, p.version, p.release)
            for collection in update.collections
            for p in collection.packages
        ]
        for update in sorted(updateinfo.updates, key=lambda update: update.id)
        if update.type == "security"
    }


def write_older(new, fixed, folder):
    """Put each fixed package just before its first fix, with a release that ends in `~old`.

    The rest of its source's build gets that ending too. All provide their true version with the
    ending, and are tied to each other by that.
    """
    first = {name: version for name, *version in sorted(fixed, key=order)[::-1]}

    def version_of(record):
        return [part.decode() for part in VERSION.search(record).groups()]

    def is_fixed(record):
        name = name_of(record)
        return name in first and order(version_of(record)) >= order(first[name])

    pieces = records.pieces(Snapshot(new).read("primary"), "package")
    primary = [piece.data for piece in pieces if SOURCE.search(piece.data)]
    sources = {SOURCE.search(text)[0] for text in filter(is_fixed, primary)}
    built = [text for text in primary if SOURCE.search(text)[0] in sources]
    pkgids, versions = set(map(records.pkgid, built)), {VERSION.search(text)[0] for text in built}

    def older(match):
        return match[0][:-1] + b'~old"' if match[0] in versions else match[0]

    def aged(type):
        for text, _ in records.pieces(Snapshot(new).read(type), "package"):
            if name_of(text) and (pkgid := records.pkgid(text)) in pkgids:
                own = first[name_of(text)] if is_fixed(text) else version_of(text)
                version = 'ver="{}" rel="{}~old"'.format(*own).encode()
                text = text.replace(pkgid, hashlib.sha256(pkgid).hexdigest()[: len(pkgid)].encode())
                text = VERSION.sub(version, VERSION.sub(older, text), count=1)
            yield text

    types = "primary", "filelists"
    files = [repodata.write_file(folder, type, ".xml.gz", aged(type), 1) for type in types]
    repodata.write_repomd(folder, files)


def order(package):
    return evr_key("0", *package[-2:])


def name_of(record):
    match = re.search(rb'<name>([^<]*)| name="([^"]*)', record)
    return match and (match[1] or match[2]).decode()


KINDS = {
    kind: getattr(solv, f"SOLVABLE_{kind.upper()}")
    for kind in ("provides", "requires", "conflicts", "obsoletes")
}


def dependencies(solvable, kind):
    markers = solv.SOLVABLE_PREREQMARKER, solv.SOLVABLE_FILEMARKER
    return [each for each in solvable.lookup_deparray(kind, 0) if each.id not in markers]


def as_rpm(solvable):
    epoch, version, release = re.fullmatch(r"(?:(\d+):)?(.*)-(.*)", solvable.evr).groups("0")
    relations = {name: list(map(str, dependencies(solvable, k))) for name, k in KINDS.items()}
    return SimpleNamespace(
        name=solvable.name,
        epoch=epoch,
        version=version,
        release=release,
        arch=solvable.arch,
        relations=relations,
        files=(),
        file=f"{solvable.name}-{version}-{release}.{solvable.arch}.rpm",
    )
