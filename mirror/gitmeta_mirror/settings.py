"""The server's settings: one TOML file, and a few environment variables."""

import itertools
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)

from gitmeta_format.errors import UsageError
from gitmeta_format.limits import DEFAULT_LIMITS, GIB, MIB, Limits
from gitmeta_format.names import LATEST, ChannelName, check_name, check_tag, parse_channel
from gitmeta_format.text import parse_seconds

DEFAULT_INTERVAL = 900.0
DEFAULT_KEEP_SECONDS = 90 * 86400.0

_CHANNEL_VARIABLES = ("baseurl", "metalink", "mirrorlist", "gpgkey", "interval", "keep_packages")
_SERVER_VARIABLES = ("url", "admin_token", "signing_key", "primary")


def _checked(check: Any) -> Any:
    """Let pydantic say where in the file a UsageError belongs."""

    def validate(value: Any) -> Any:
        try:
            return check(value)
        except UsageError as error:
            raise ValueError(str(error)) from None

    return validate


def _web_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("expected an http:// or https:// URL")
    return url


def _location(text: str) -> str:
    return _web_url(text) if "://" in text and not text.startswith("file://") else text


def _release_at_tag(text: str) -> str:
    """RELEASE, or RELEASE/TAG, where the tag may be `latest`."""
    release, slash, tag = text.partition("/")
    check_name(release, "release")
    if slash and tag != LATEST:
        check_tag(tag)
    return text


def _glob(text: str) -> str:
    if not re.fullmatch(r"[\w.*?!\[\]-]+", text):
        raise ValueError('expected one name or glob, or a list such as ["staging", "dev-*"]')
    return text


_as_list = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
WebUrl = Annotated[str, AfterValidator(_web_url)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_location)]  # a URL or a path
Secret = Annotated[SecretStr, Field(min_length=1)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_checked(lambda x: parse_seconds(str(x))))]
ChannelKey = Annotated[str, AfterValidator(_checked(lambda name: str(parse_channel(name))))]
ReleaseKey = Annotated[str, AfterValidator(_checked(lambda name: check_name(name, "release")))]
TagKey = Annotated[str, AfterValidator(_checked(check_tag))]
ReleaseAtTag = Annotated[str, AfterValidator(_checked(_release_at_tag))]
Glob = Annotated[str, AfterValidator(_glob)]
AdminName = Annotated[str, Field(pattern=r"^\w[\w .@+-]{0,99}$")]


class _SettingsTable(BaseModel):
    model_config = ConfigDict(
        defer_build=True,
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
    )


class ChannelDefaults(_SettingsTable):
    """The keys that channels can share. Those that dnf also has mean what they mean there."""

    variables: dict[str, str] = Field(default={}, repr=False)  # for the URLs in a mirror list
    gpgkey: Annotated[tuple[Location, ...], _as_list] = Field(default=(), repr=False)
    package_gpgkey: Annotated[tuple[Location, ...], _as_list] = Field(default=(), repr=False)
    username: str | None = None
    password: SecretStr = SecretStr("")
    proxy: WebUrl | None = Field(default=None, repr=False)
    sslcacert: Path | None = None
    sslclientcert: Path | None = None
    sslclientkey: Path | None = None
    sslverify: bool = True
    timeout: Seconds = 30
    interval: Seconds = DEFAULT_INTERVAL
    keep_packages: bool = False
    keep_packages_for: Seconds = DEFAULT_KEEP_SECONDS


class ChannelSettings(ChannelDefaults):
    """Where a channel comes from, and how it is fetched."""

    baseurl: Annotated[tuple[Location, ...], _as_list] = Field(default=(), repr=False)
    mirrorlist: Location | None = Field(default=None, repr=False)
    metalink: Location | None = Field(default=None, repr=False)
    mirrors: Annotated[tuple[WebUrl, ...], _as_list] = ()

    def with_defaults(self, defaults: ChannelDefaults) -> Self:
        """Take from `defaults` each key, and each variable, that the channel does not set."""
        keys = defaults.model_fields_set - self.model_fields_set
        taken = {key: getattr(defaults, key) for key in keys}
        return self.model_copy(update=taken | {"variables": defaults.variables | self.variables})

    def without_login(self) -> Self:
        """Return the settings for a host that is not upstream's."""
        return self.model_copy(update=dict.fromkeys(("username", "sslclientcert", "sslclientkey")))

    @model_validator(mode="after")
    def _has_upstream(self) -> Self:
        if not (self.baseurl or self.mirrorlist or self.metalink):
            raise ValueError("a channel needs a baseurl, a mirrorlist or a metalink")
        return self


class ReleaseSettings(_SettingsTable):
    """A release with a token or a user is private."""

    tokens: Annotated[tuple[Secret, ...], _as_list] = ()
    users: dict[str, Secret] = {}
    defaults: ChannelDefaults = ChannelDefaults()
    builds_on: Annotated[tuple[ReleaseAtTag, ...], _as_list] = ()
    strict_tags: Annotated[tuple[TagKey, ...], _as_list] = ()
    bases: dict[str, Path] = {}  # for slices: by an image's name, a file with its `rpm -qa`

    @property
    def private(self) -> bool:
        return bool(self.tokens or self.users)

    @property
    def opens(self) -> bool:
        """Whether the table makes its release public, by being empty or by listing no login."""
        keys = self.model_fields_set
        return not self.private and (not keys or not keys.isdisjoint({"tokens", "users"}))

    def completed_by(self, former: Self) -> Self:
        """Take the logins, and each other key, from a former name's table if this one has none."""
        taken: dict[str, object] = {}
        if former.private and not self.private:
            taken |= {"tokens": former.tokens, "users": former.users}
        if former.defaults.model_fields_set and not self.defaults.model_fields_set:
            taken["defaults"] = former.defaults
        others = {"builds_on", "strict_tags", "bases"} - self.model_fields_set
        for key in former.model_fields_set & others:
            taken[key] = getattr(former, key)
        return self.model_copy(update=taken)


class AdminToken(_SettingsTable):
    """A token that may make changes over REST, in some releases and of some kinds."""

    token: Secret
    releases: Annotated[tuple[Glob, ...], _as_list, Field(min_length=1)]
    sync: bool = False
    upload: bool = False
    tags: Annotated[tuple[Glob, ...], _as_list] = ()


def _unlimited(token: object) -> object:
    """A token that is given as plain text has every right."""
    everything = {"releases": "*", "sync": True, "upload": True, "tags": "*"}
    return token if isinstance(token, dict | AdminToken) else {"token": token, **everything}


class ServerSettings(_SettingsTable):
    url: WebUrl | None = None
    peers: Annotated[tuple[WebUrl, ...], _as_list] = ()
    primary: WebUrl | None = Field(default=None, repr=False)
    primary_interval: Seconds = 60
    admin_token: Secret | None = None
    admin_tokens: dict[AdminName, Annotated[AdminToken, BeforeValidator(_unlimited)]] = {}
    signing_key: Path | None = None
    cache_bytes: ByteSize = ByteSize(GIB)
    request_bytes: ByteSize = ByteSize(MIB)
    upload_bytes: ByteSize = ByteSize(2 * GIB)

    @property
    def admins(self) -> dict[str, AdminToken]:
        """Every admin token by its holder's name. The holder of `admin_token` is "admin"."""
        if not self.admin_token:
            return self.admin_tokens
        return {
            "admin": AdminToken.model_validate(_unlimited(self.admin_token))
        } | self.admin_tokens

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if self.admin_token and "admin" in self.admin_tokens:
            raise ValueError('admin_token is named "admin"; use another name in admin_tokens')
        for (one, first), (other, second) in itertools.combinations(self.admins.items(), 2):
            if first.token == second.token and first != second:
                raise ValueError(f"{one} and {other} have the same token, and different rights")
        return self


class WebhookSettings(_SettingsTable):
    """An address that is told of new snapshots and tag moves."""

    url: WebUrl = Field(repr=False)
    secret: Secret
    releases: Annotated[tuple[ReleaseKey, ...], _as_list] = ()  # none means all
    events: Annotated[tuple[Literal["snapshot", "tag"], ...], _as_list] = ("snapshot", "tag")
    timeout: Seconds = 10
    sslcacert: Path | None = None


class TreeSettings(_SettingsTable):
    """A folder whose repositories are all mirrored, and which receives the static files."""

    path: Path
    include: Annotated[tuple[str, ...], _as_list] = ()
    exclude: Annotated[tuple[str, ...], _as_list] = ()
    release: str | None = None
    interval: Seconds = DEFAULT_INTERVAL


class LimitSettings(_SettingsTable):
    repomd_bytes: ByteSize = ByteSize(DEFAULT_LIMITS.repomd_bytes)
    download_bytes: ByteSize = ByteSize(DEFAULT_LIMITS.download_bytes)
    open_bytes: ByteSize = ByteSize(DEFAULT_LIMITS.open_bytes)
    seconds: Seconds = DEFAULT_LIMITS.seconds

    @property
    def value(self) -> Limits:
        return Limits(**dict(self))


class Settings(_SettingsTable):
    server: ServerSettings = ServerSettings()
    limits: LimitSettings = LimitSettings()
    releases: dict[ReleaseKey, ReleaseSettings] = {}
    channels: dict[ChannelKey, ChannelSettings] = {}
    trees: tuple[TreeSettings, ...] = ()
    webhooks: tuple[WebhookSettings, ...] = ()

    @model_validator(mode="after")
    def _apply_defaults(self) -> Self:
        for name, channel in self.channels.items():
            defaults = self.release(parse_channel(name).release).defaults
            self.channels[name] = channel.with_defaults(defaults)
        return self

    def release(self, name: str) -> ReleaseSettings:
        return self.releases.get(name, ReleaseSettings())

    def channel(self, name: ChannelName) -> ChannelSettings | None:
        return self.channels.get(str(name))

    def channel_or_defaults(self, name: ChannelName) -> ChannelDefaults:
        """The channel's table or, for one from a tree or a primary, its release's defaults."""
        return self.channel(name) or self.release(name.release).defaults


def parse_settings(text: str, origin: str, environ: Mapping[str, str] | None = None) -> Settings:
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{origin}: {error}") from None
    except RecursionError:
        raise UsageError(f"{origin}: a value is nested too deeply") from None
    settings = validate_settings(tables, origin, text)
    extra = _from_environment(environ or {})
    server = settings.server.model_copy(update=extra.server.model_dump(exclude_unset=True))
    merged: dict[str, Any] = {
        "server": server,
        "channels": settings.channels | extra.channels,
        "trees": settings.trees + extra.trees,
    }
    return Settings(**dict(settings) | merged)


def validate_settings(tables: object, origin: str, text: str = "") -> Settings:
    """Errors name the key and its line, and never the value, which may be a secret."""
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        problems = error.errors()
    first = next((x for x in problems if x["type"] == "extra_forbidden"), problems[0])
    keys = [str(key) for key in first["loc"] if isinstance(key, str) and key != "[key]"]
    cause = "unknown setting" if first["type"] == "extra_forbidden" else first["msg"]
    where = f"{origin}, line {_line_of(keys, text)}" if text else origin
    raise UsageError(f"{where}: {'.'.join(keys)}: {cause.removeprefix('Value error, ')}")


def _line_of(keys: list[str], text: str) -> int:
    """tomllib keeps no positions, so follow the keys down the text."""
    code = re.sub(r"(?m)^[ \t]*#.*", "", text)
    at = 0
    for key in keys:
        pattern = re.compile(rf"""(?<![\w/-]){re.escape(key)}["']?[ \t]*[=.\]]""")
        at = found.start() if (found := pattern.search(code, at)) else at
    return code.count("\n", 0, at) + 1


def _from_environment(environ: Mapping[str, str]) -> Settings:
    def table(keys: tuple[str, ...]) -> dict[str, str]:
        return {key: value for key in keys if (value := environ.get(f"GITMETA_{key.upper()}"))}

    name, channel = environ.get("GITMETA_CHANNEL"), table(_CHANNEL_VARIABLES)
    if channel and not name:
        raise UsageError(f"GITMETA_{next(iter(channel)).upper()} needs GITMETA_CHANNEL as well")
    tables = {
        "server": table(_SERVER_VARIABLES),
        "channels": {name: channel} if name else {},
        "trees": [{"path": path} for path in table(("tree",)).values()],
    }
    return validate_settings(tables, "GITMETA_* in the environment")
