"""All that one pull needs to know."""

from pathlib import Path
from typing import NamedTuple, Optional, Tuple

from gitmeta_client.keys import Keys
from gitmeta_client.network import Network
from gitmeta_client.source import Source, parse_source, source_at, source_of_baseurl, with_selector
from gitmeta_client.trust import Policy
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import UsageError
from gitmeta_format.limits import DEFAULT_LIMITS, Limits
from gitmeta_format.served import Note, read_note
from gitmeta_format.urls import is_metalink


class UpstreamConfig(NamedTuple):
    """Where dnf itself would get the repository."""

    baseurls: Tuple[str, ...] = ()
    mirrorlist: str = ""
    metalink: str = ""
    network: Network = Network()
    variables: Tuple[Tuple[str, str], ...] = ()  # a mirrorlist may use $basearch and the like
    countme: Optional[Path] = None  # dnf's cookie file, if the repository has countme=1

    @property
    def list_url(self) -> str:
        return self.metalink or self.mirrorlist

    @property
    def is_remote(self) -> bool:
        return any(url.startswith("http") for url in (self.list_url, *self.baseurls))

    @property
    def served(self) -> Tuple[Source, ...]:
        """The sources behind its baseurls, if all of them have the form of a gitmeta server's."""
        sources = tuple(filter(None, map(source_of_baseurl, self.baseurls)))
        return sources if len(sources) == len(self.baseurls) and not self.list_url else ()

    def at(self, selector: str) -> "UpstreamConfig":
        """Return the same served repository at another snapshot."""
        return self._replace(baseurls=tuple(with_selector(url, selector) for url in self.baseurls))

    def note_in(self, repomd: bytes) -> Optional[Note]:
        """Return a gitmeta server's note. Anywhere but on its baseurl, that is just a comment."""
        return read_note(repomd) if self.served else None

    def snapshot_sha256(self, repomd: bytes) -> str:
        """Return the SHA-256 by which a source knows the snapshot that has this repomd.xml here."""
        note = self.note_in(repomd)
        return note.repomd if note else sha256(repomd)

    @property
    def has_metalink(self) -> bool:
        return bool(self.metalink) or is_metalink(self.mirrorlist)

    @property
    def list_file(self) -> str:
        """What dnf calls its cached copy of the list."""
        return "metalink.xml" if self.has_metalink else "mirrorlist"


class SolvFiles(NamedTuple):
    """Where the package manager keeps what libsolv has parsed of a repository."""

    primary: Path
    filelists: Path
    updateinfo: Path

    @classmethod
    def of_dnf4(cls, cachedir: Path, id: str) -> "SolvFiles":
        parts = (".solv", "-filenames.solvx", "-updateinfo.solvx")
        return cls(*(cachedir / (id + part) for part in parts))

    @classmethod
    def of_dnf5(cls, cache: Path, id: str) -> "SolvFiles":
        parts = (".solv", "-filelists.solvx", "-updateinfo.solvx")
        return cls(*(cache / "solv" / (id + part) for part in parts))


class Request(NamedTuple):
    folder: Path  # gets repodata/
    store: Path
    sources: Tuple[Source, ...] = ()  # tried in order, before those that upstream or `server` names
    types: Optional[Tuple[str, ...]] = None  # None: all
    upstream: Optional[UpstreamConfig] = None
    trust: bool = False  # the server says what is current; also so without an upstream
    keys: Optional[Keys] = None  # repomd.xml must be signed by one of these
    server: str = ""  # root URL of a server to ask for this repository
    network: Network = Network()  # for sources
    limits: Limits = DEFAULT_LIMITS
    transport: str = "auto"
    allow_rollback: bool = False
    # The rest is for the plugins.
    is_dnf_cache: bool = False  # leave dnf's own download in `folder` while it is current
    solv: Optional[SolvFiles] = None  # caches to bring up to date along with `folder`
    discover: bool = False  # with no source configured, look for one on upstream's mirrors
    server_pin: str = ""  # the pin for the source that `server` names
    step: str = ""  # a move of the pinned tag, or a snapshot id, to fetch wherever that is now
    wait: float = 30.0  # seconds to wait for a server that is polling upstream for this client
    on_miss: str = "download"  # or listed, keep or auto, as in gitmeta.conf
    clone_below: Optional[int] = None  # with nothing to start from, leave larger ones to dnf
    may_crash: bool = False  # has no effect
    origin: str = ""  # the identity that the pinned channel must have, if the server states one

    def source_named(self, shown: str) -> Optional[Source]:
        """Return the configured source, with its login, that a receipt names without one."""
        sources = self.sources
        if self.server_pin:
            sources = (source_at(self.server, parse_source(shown).name, self.server_pin),)
        return next((source for source in sources if str(source) == shown), None)

    @property
    def terms(self) -> Policy:
        """The policy under which this request accepts a snapshot."""
        pins = {source.pin for source in self.sources} or {self.server_pin}
        if len(pins) > 1:
            raise UsageError("the gitmeta URLs of one repository must all have the same pin")
        # A source that the user did not name is never the authority.
        trust = bool(self.sources or self.server_pin) and (self.trust or self.upstream is None)
        return Policy(pins.pop(), trust, self.keys.digest() if self.keys else "")
