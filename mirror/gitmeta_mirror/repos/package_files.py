"""The files of kept packages, which a release's channels share.

releases/RELEASE/packages/TYPE/XX/CHECKSUM.rpm
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.checksum import Checksum, parse_checksum
from gitmeta_format.errors import BadData
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.store.release import Release


def packages_folder(release: Release) -> Path:
    return release.folder / "packages"


def lock_file(release: Release) -> Path:
    return release.folder / "packages.lock"


def no_pruning(release: Release) -> contextlib.AbstractContextManager[None]:
    """Hold this from finding packages present until a tag or a mark of use keeps them."""
    return files.locked(lock_file(release), shared=True)


def usable_checksum(kind: str, pkgid: str) -> Checksum | None:
    """Parse a package's checksum. A malformed one gives None, as it is no safe file name."""
    with contextlib.suppress(BadData):
        checksum = parse_checksum(kind, pkgid)
        if re.fullmatch("[0-9a-f]{32,128}", checksum.digest):
            return checksum
    return None


def path_for(release: Release, checksum: Checksum) -> Path:
    return packages_folder(release) / checksum.kind / checksum.digest[:2] / f"{checksum.digest}.rpm"


def stored_packages(release: Release) -> dict[Checksum, Path]:
    paths = packages_folder(release).glob("*/*/[!.]*.rpm")
    return {Checksum(path.parents[1].name, path.stem): path for path in paths}


def has_checksum(path: Path, checksum: Checksum) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, checksum.kind).hexdigest() == checksum.digest


def is_package(path: Path, package: Package) -> bool:
    """Whether `path` is the very file that the package's record describes."""
    checksum = usable_checksum(package.checksum_type, package.pkgid)
    return checksum is not None and os.path.isfile(path) and has_checksum(path, checksum)


def kept_path(release: Release, package: Package) -> Path | None:
    """Where the package is kept, or would be. None if its record has no usable checksum."""
    checksum = usable_checksum(package.checksum_type, package.pkgid)
    return path_for(release, checksum) if checksum else None


def find_kept(release: Release, package: Package) -> Path | None:
    return path if (path := kept_path(release, package)) and path.exists() else None


def not_kept(release: Release, packages: Iterable[Package]) -> list[Package]:
    names = {name for _, _, names in os.walk(packages_folder(release)) for name in names}
    return [package for package in packages if f"{package.pkgid.lower()}.rpm" not in names]
