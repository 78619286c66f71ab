"""What a slice is asked for, its limits, and the form in which its URLs carry that."""

import base64
import binascii
import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.text import read_text
from gitmeta_mirror.data import Data
from gitmeta_mirror.rpm.installed import parse_installed

SCRATCH = "scratch"  # the base that has no packages
_MOST_NAMES = 500
_LONGEST_NAME = 200
_LONGEST_TOKEN = 6000  # with a package's path, a URL stays within the 8 kB that servers allow
_LONGEST_TOKEN_TEXT = 200_000
# By dnf's $basearch, the architecture from which libsolv knows all that such a machine installs.
_WIDEST = {"x86_64": "x86_64_v4", "i386": "i686", "armhfp": "armv7hl"}
_BASEARCHES = ("", *_WIDEST, "x86_64_v2", "aarch64", "ppc64le", "ppc64", "s390x", "riscv64")
_OTHER_NAMES = {"amd64": "x86_64", "arm64": "aarch64", "i686": "i386", "armv7hl": "armhfp"}
_TOKEN = TypeAdapter(tuple[list[str], str, list[str], list[str] | None])


@dataclass(frozen=True)
class SliceRequest:
    install: tuple[str, ...]  # as `dnf install` takes them
    arch: str = ""  # by default, every one
    channels: tuple[str, ...] = ()  # globs; by default, every one
    # The image's packages, each as its name and VERSION-RELEASE.ARCH. None if they are not known.
    installed: tuple[tuple[str, str], ...] | None = None
    roots: tuple[str, ...] = ()  # in a URL, the few names that lead to all that the image needs

    @property
    def widest_arch(self) -> str:
        return _WIDEST.get(self.arch, self.arch)

    def token(self, roots: Sequence[str]) -> str:
        """The request as a part of a URL, from which any server can make the slice again."""
        parts = self.install, self.arch, self.channels, None if self.installed is None else roots
        packed = zlib.compress(json.dumps(parts, separators=(",", ":")).encode(), 9, wbits=-15)
        token = base64.urlsafe_b64encode(packed).decode().rstrip("=")
        if len(token) > _LONGEST_TOKEN:
            raise UsageError("so many names do not fit into a slice's URL; use the whole release")
        return token


def make_request(
    install: Iterable[str],
    arch: str = "",
    channels: Iterable[str] = (),
    installed: str | None = None,
) -> SliceRequest:
    """Check what a user gave. Names may be lists with commas; `installed` is from `rpm -qa`."""
    names, globs = _listed(install, "names to install"), _listed(channels, "channels")
    if (arch := _OTHER_NAMES.get(arch, arch)) not in _BASEARCHES:
        raise UsageError(f"arch must be one of {', '.join(_BASEARCHES[1:])}")
    packages = None if installed is None else _installed(installed)
    if not (names or packages):
        raise UsageError("name what to install, as in install=nginx,git")
    return SliceRequest(names, arch, globs, packages)


def from_token(token: str) -> SliceRequest:
    try:
        packed = base64.urlsafe_b64decode(f"{token}==")
        text = zlib.decompressobj(wbits=-15).decompress(packed, _LONGEST_TOKEN_TEXT)
        install, arch, channels, roots = _TOKEN.validate_json(text)
    except (binascii.Error, zlib.error, ValueError):
        raise NotFound("this is not the URL of a slice") from None
    if arch not in _BASEARCHES:
        raise NotFound("this is not the URL of a slice")
    names, globs = _listed(install, "names to install"), _listed(channels, "channels")
    return SliceRequest(names, arch, globs, None if roots is None else (), tuple(roots or ()))


def read_base(data: Data, release: str, name: str) -> str:
    """The output of `rpm -qa` for a base image that the settings name."""
    bases = data.settings.release(release).bases
    if name in bases:
        try:
            return read_text(bases[name])
        except UsageError as error:
            raise UsageError(f"the server cannot read the base {name}: {error}") from None
    if name == SCRATCH:
        return ""
    raise NotFound(f"{release} has no base {name}; it has {', '.join([*sorted(bases), SCRATCH])}")


def _listed(texts: Iterable[str], what: str) -> tuple[str, ...]:
    """Split lists at their commas.

    Spaces stay, since in a URL they may stand for the plus signs of gcc-c++.
    """
    names = {name for text in texts for name in text.split(",") if name.strip()}
    if len(names) > _MOST_NAMES:
        raise UsageError(f"a slice takes up to {_MOST_NAMES} {what}")
    for name in (name for name in names if len(name) > _LONGEST_NAME or not name.isprintable()):
        raise UsageError(f"{name[:40]!r} is not a name of up to {_LONGEST_NAME} characters")
    return tuple(sorted(names))


def _installed(text: str) -> tuple[tuple[str, str], ...]:
    return tuple(
        sorted({(p.name, f"{p.version}-{p.release}.{p.arch}") for p in parse_installed(text)})
    )
