"""The plugin's settings: the [main] section of gitmeta.conf."""

import re
from pathlib import Path
from typing import Callable, Dict, Iterable, Iterator, NamedTuple, Optional, Tuple

from gitmeta_client.host.repo import PinError
from gitmeta_client.network import NO_PROXY, Network
from gitmeta_format.errors import UsageError
from gitmeta_format.names import LATEST, check_name, check_selector, parse_channel
from gitmeta_format.repofile import ini_line, parse_flag, read_ini, split_list
from gitmeta_format.text import parse_seconds, read_text

SETTINGS_FILE = "gitmeta.conf"

_ON_MISS = ("auto", "download", "listed", "keep")
_PIN_KEYS = ("", "pin", "server", "bind", "unpinned")  # "" stands for the whole file
_PIN_LINE = re.compile(r"^[^#;a-z]*pin", re.MULTILINE | re.IGNORECASE)


class Settings(NamedTuple):
    enabled: bool = True  # dnf's own key: whether the plugin is loaded at all
    always: bool = False
    server: str = ""
    timeout: float = Network().timeout
    minrate: int = Network().minrate
    max_age: float = 2 * 86400.0
    keep_unused: float = 45 * 86400.0
    stay_on: bool = True
    discover: bool = True
    wait: float = 30.0
    on_miss: str = "auto"
    clone_below: int = 256 * 1024
    patch_solv: bool = True
    pin: str = ""
    gitmeta_trust: bool = False
    gpgkey: Tuple[str, ...] = ()
    proxy: str = ""
    sslcacert: str = ""
    sslclientcert: str = ""
    sslclientkey: str = ""
    bandwidth: int = 0
    unpinned: Tuple[str, ...] = ()  # globs of repository ids
    bind: Tuple[Tuple[str, str], ...] = ()  # repository id, RELEASE/CHANNEL

    @property
    def is_closed(self) -> bool:
        """Whether the pin names its releases, so that no repository may escape it unnamed."""
        return "/" in self.pin

    @property
    def pins(self) -> Dict[str, str]:
        """The tag of each release that the pin names."""
        return dict(each.partition("/")[::2] for each in split_list(self.pin) if "/" in each)

    def tag_for(self, release: str) -> str:
        """Return what the machine follows in a release; nothing if the pin does not list it."""
        return self.pins.get(release, "") if self.is_closed else self.pin

    def line_for(self, repo_id: str) -> str:
        """Return the channel that bind= names for a repository, if any."""
        return dict(self.bind).get(repo_id, "")


def _parse_server(text: str) -> str:
    if text and not re.fullmatch(r"(https?://|file:///)[^\s#]+", text):
        raise UsageError("expected a URL alone, such as https://gitmeta.example.org")
    return text


def _parse_proxy(text: str) -> str:
    if text not in ("", NO_PROXY) and not re.fullmatch(r"(https?|socks[45][ah]?)://\S+", text):
        raise UsageError(f"expected a URL such as http://proxy.example.org:3128, or {NO_PROXY}")
    return text


def parse_size(text: str) -> int:
    """Parse a number of bytes as dnf writes one: 4000, 256k or 1.5M."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([kmg]?)", text.lower())
    if not match:
        raise UsageError(f"{text!r} is not a size such as 4000, 256k or 2M")
    return int(float(match[1]) * (1 << {"k": 10, "m": 20, "g": 30}.get(match[2], 0)))


def _parse_on_miss(text: str) -> str:
    if text.lower() not in _ON_MISS:
        raise UsageError(f"{text!r} is not one of {', '.join(_ON_MISS)}")
    return text.lower()


def _parse_pin(text: str) -> str:
    if not text:
        raise UsageError(f"it is empty; name RELEASE/TAG, or {LATEST} for no pin")
    if "/" not in text:
        return "" if text == LATEST else check_selector(text)
    pairs = [each.partition("/") for each in split_list(text)]
    for release, slash, tag in pairs:
        if not slash:
            raise UsageError(f"{release!r} is not RELEASE/TAG")
        check_name(release, "release"), check_selector(tag)
    if len({release for release, _, _ in pairs}) < len(set(pairs)):
        raise UsageError("it names two tags of one release")
    return " ".join(map("".join, pairs))


def _parse_bind(text: str) -> Tuple[Tuple[str, str], ...]:
    pairs = [each.partition("=")[::2] for each in split_list(re.sub(r"\s*=\s*", "=", text))]
    for id, channel in pairs:
        if not (id and channel):
            raise UsageError(f"{id or channel!r} is not ID=RELEASE/CHANNEL")
        parse_channel(channel)
    return tuple(pairs)


def parse_timeout(text: str) -> float:
    if not 0 < parse_seconds(text) <= 86400:
        raise UsageError("expected more than 0 seconds, and at most a day")
    return parse_seconds(text)


_FLAGS = ("enabled", "always", "stay_on", "discover", "patch_solv", "gitmeta_trust")
_PARSERS: Dict[str, Callable[[str], object]] = {
    **dict.fromkeys(_FLAGS, parse_flag),
    **dict.fromkeys(("max_age", "keep_unused", "wait"), parse_seconds),
    **dict.fromkeys(("minrate", "clone_below", "bandwidth"), parse_size),
    **dict.fromkeys(("sslcacert", "sslclientcert", "sslclientkey"), str),
    "server": _parse_server,
    "timeout": parse_timeout,
    "on_miss": _parse_on_miss,
    "pin": _parse_pin,
    "bind": _parse_bind,
    **dict.fromkeys(("gpgkey", "unpinned"), lambda text: tuple(split_list(text))),
    "proxy": _parse_proxy,
}
_LISTS = ("gpgkey", "pin", "unpinned", "bind")  # these may go on over indented lines
_SETTING_LINE = re.compile(rf"\n({'|'.join(_PARSERS)})\s*=")


def read_settings(paths: Iterable[Path], warn: Optional[Callable[[str], None]] = None) -> Settings:
    """Later files win, and absent ones are skipped.

    A mistake raises UsageError or, given `warn`, is reported there and costs only its own line.
    One that would lift the machine's pin raises PinError.
    """
    values = Settings()._asdict()
    for path in filter(Path.is_file, paths):
        for key, mistake in list(_read_into(values, path)):
            may_be_server = key not in _PARSERS and not values["server"]
            if (key in _PIN_KEYS or may_be_server) and _has_pin_line(path):
                raise PinError(f"gitmeta: this machine is pinned, but {mistake}")
            if warn is None:
                raise UsageError(mistake)
            warn(f"gitmeta: {mistake}; {'that line' if key else 'the file'} is ignored")
    return Settings(**values)


def _read_into(values: Dict[str, object], path: Path) -> Iterator[Tuple[str, str]]:
    """Yield each mistake with its key. One that spoils the whole file has no key."""
    try:
        text = read_text(path)
        ini = read_ini(text, str(path))
    except UsageError as error:
        yield "", str(error)
        return
    for name in ini.sections():
        if name != "main":
            yield "", f"{path}, line {ini_line(text, f'[{name}]')}: expected the section [main]"
    for key, value in ini["main"].items() if "main" in ini else ():
        try:
            if key not in _PARSERS:
                raise UsageError("unknown setting")
            if "\n" in value and (key not in _LISTS or _SETTING_LINE.search(value)):
                raise UsageError("the next line is indented, and so is read as part of this one")
            values[key] = _PARSERS[key](value)
        except UsageError as error:
            yield (
                "pin" if _PIN_LINE.search(f"{key}\n{value}") else key,
                f"{path}, line {ini_line(text, '[main]', key)}: {key}: {error}",
            )


def _has_pin_line(path: Path) -> bool:
    """This reads the bytes loosely, since the file may be in any encoding."""
    return bool(_PIN_LINE.search(path.read_bytes().replace(b"\0", b"").decode("latin-1")))
