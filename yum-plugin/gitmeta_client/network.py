"""The settings under which requests are made. The names are dnf's."""

from pathlib import Path
from typing import NamedTuple, Optional, Tuple

NO_PROXY = "_none_"  # as a proxy: connect directly, whatever the environment says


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
