"""The settings under which requests are made, by dnf's names, and one request with its reply."""

from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, NamedTuple, Optional, Tuple

from gitmeta_format.urls import with_login

NO_PROXY = "_none_"  # as a proxy: connect directly, whatever the environment says
_NOT_OPTIONS = ("login", "headers", "extra_cas")


class Network(NamedTuple):
    proxy: str = ""  # with its login, if it has one
    sslcacert: str = ""  # in place of the system's CAs
    sslclientcert: str = ""
    sslclientkey: str = ""
    sslverify: bool = True
    timeout: float = 10.0  # seconds of silence
    minrate: int = 4000  # bytes a second, on average, once `timeout` has passed
    login: Optional[Tuple[str, str]] = None
    headers: Tuple[Tuple[str, str], ...] = ()
    user_agent: str = "gitmeta"
    extra_cas: Tuple[str, ...] = ()  # files of CAs that count beside the system's
    sslverifystatus: bool = False  # demand a stapled OCSP answer
    ip_resolve: str = "whatever"  # or ipv4, or ipv6
    proxy_auth_method: str = "any"
    proxy_sslcacert: str = ""
    proxy_sslclientcert: str = ""
    proxy_sslclientkey: str = ""
    proxy_sslverify: bool = True

    def all_cas(self) -> bytes:
        """Join the CAs that count into one file's content, as libcurl and dnf need them."""
        import ssl  # too slow to import in every run

        paths = self.sslcacert or ssl.get_default_verify_paths().cafile, *self.extra_cas
        return b"".join(Path(path).read_bytes() + b"\n" for path in paths if path)

    @property
    def route(self) -> "Network":
        """Only the settings that decide how a connection is made, and whether it can be."""
        return self._replace(timeout=0, minrate=0, login=None, headers=(), user_agent="")


def read_network(option: Callable[[str], Any], headers: Iterable[str] = ()) -> Network:
    """Read the options of dnf or yum. `option` gives None for one that this release lacks."""
    given = {name: option(name) for name in Network._fields if name not in _NOT_OPTIONS}
    network = Network(**{name: value for name, value in given.items() if value not in (None, "")})
    pairs = (header.partition(":") for header in headers)
    return network._replace(
        proxy=with_login(network.proxy or "", option("proxy_username"), option("proxy_password")),
        timeout=max(network.timeout, 0) or 30,
        login=(option("username"), option("password") or "") if option("username") else None,
        headers=tuple((name, value.strip()) for name, _, value in pairs),
    )


class Exchange(NamedTuple):
    url: str  # without a login
    headers: Dict[str, str]
    body: Optional[bytes]  # None for a GET
    limit: int  # of the reply's body, in bytes
    seconds: float  # the longest that it may take
    network: Network
    note_bytes: Callable[[int], None]  # is told how many were sent or received


class Reply(NamedTuple):
    status: int
    header: Callable[[str], Optional[str]]
    chunks: Iterator[bytes]
