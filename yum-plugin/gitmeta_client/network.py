"""The settings under which requests are made. The names are dnf's."""

from typing import NamedTuple, Optional, Tuple


class Network(NamedTuple):
    proxy: str = ""  # with its login, if it has one
    sslcacert: str = ""
    sslclientcert: str = ""
    sslclientkey: str = ""
    sslverify: bool = True
    timeout: float = 10.0  # seconds of silence
    minrate: int = 4000  # bytes a second, on average, once `timeout` has passed
    login: Optional[Tuple[str, str]] = None
    headers: Tuple[Tuple[str, str], ...] = ()
