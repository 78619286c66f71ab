"""The keys that may sign a repository's repomd.xml."""

import contextlib
from pathlib import Path
from typing import Callable, List, NamedTuple, Optional, Sequence, Tuple
from urllib.parse import unquote, urlsplit

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import BadData, DownloadError, UsageError

Download = Callable[[str], bytes]


class Keys(NamedTuple):
    """A key on this machine counts as it is. For one on the network, dnf asks the user first.

    So such a key is downloaded only where dnf would not ask (`assume_yes`), and only once.
    Otherwise it counts after dnf has imported it into `pubring`.
    """

    locations: Tuple[str, ...]  # gpgkey: paths or URLs
    assume_yes: bool = False
    pubring: Optional[Path] = None
    accepted: Tuple[str, ...] = ()  # those of `locations` that the admin has consented to

    @property
    def local_paths(self) -> List[Path]:
        return [_local_path(key) for key in self.locations if _is_local(key)]

    def digest(self) -> str:
        parts = (_read_local(key) if _is_local(key) else key.encode() for key in self.locations)
        return sha256(b"\0".join(parts))

    def needs_consent(self, kept: Path) -> bool:
        """Whether there is no key to verify with until dnf has asked the user."""
        held = (path for folder in (kept, self.pubring) if folder for path in folder.glob("*"))
        return not (self.assume_yes or self.accepted or self.local_paths or any(held))

    def fault(
        self, repomd: bytes, signature: Optional[bytes], kept: Path, download: Download
    ) -> str:
        """Return why these keys do not vouch for a repomd.xml; nothing if they do.

        Before it says no, it downloads the `accepted` keys again: the server may have a new one.
        """
        from gitmeta_format.signature import verify_signature

        held = [url for url in self.accepted if _copy_of(url, kept).exists()]
        for renewed in [[], held] if held and signature else [[]]:
            keys = self.load(kept, download, renewed)
            try:
                verify_signature(repomd, signature, keys)
                return ""
            except BadData as error:
                fault = str(error)
        return fault

    def load(self, kept: Path, download: Download, renewed: Sequence[str] = ()) -> List[bytes]:
        """Load the keys.

        A key that cannot be downloaded is passed over, as long as there is another.
        """
        keys = [_read_local(key) for key in self.locations if _is_local(key)]
        remote = [key for key in self.locations if not _is_local(key)]
        failures = []
        for url in remote:
            copy = _copy_of(url, kept)
            if url in renewed or ((self.assume_yes or url in self.accepted) and not copy.exists()):
                try:
                    files.write_file(copy, download(url))
                except DownloadError as error:
                    failures.append(error)
            keys.append(files.read_file(copy))
        if remote and self.pubring:
            keys += _imported(self.pubring)
        if failures and not any(keys):
            raise failures[0]
        if not any(keys):
            raise UsageError("repo_gpgcheck is on, but no gpgkey has been accepted yet")
        return keys

    def hand_to_dnf(self, kept: Path) -> None:
        """Under -y, fill dnf's empty keyring as dnf would have. A later fallback needs the keys."""
        if not (self.assume_yes and self.pubring) or any(self.pubring.glob("*")):
            return
        import ctypes  # most runs need none of it

        with contextlib.suppress(OSError):
            librepo = ctypes.CDLL("librepo.so.0")  # only it knows the keyring's format
            self.pubring.mkdir(parents=True, exist_ok=True)
            paths = [*self.local_paths, *(_copy_of(url, kept) for url in self.locations)]
            for path in filter(Path.is_file, paths):
                librepo.lr_gpg_import_key(bytes(path), bytes(self.pubring), None)


def _copy_of(url: str, kept: Path) -> Path:
    return kept / sha256(url.encode())


def _is_local(location: str) -> bool:
    return location.startswith("file:") or "://" not in location


def _local_path(location: str) -> Path:
    return Path(unquote(urlsplit(location).path) if location.startswith("file:") else location)


def _read_local(location: str) -> bytes:
    path = _local_path(location)
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the key {path}: {error.strerror}") from None


def _imported(pubring: Path) -> List[bytes]:
    """dnf 4 keeps a GnuPG home folder; its later releases and dnf5 keep a file for each key."""
    from gitmeta_format.signature import run_gpg

    keys = [path.read_bytes() for kind in ("*.pub", "*.key") for path in pubring.glob(kind)]
    if any(pubring.glob("pubring.*")):
        keys.append(run_gpg(pubring, "--export").stdout)
    return keys
