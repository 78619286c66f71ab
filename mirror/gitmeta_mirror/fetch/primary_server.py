"""What a replica asks of its primary. The login in its URL reaches no message and no argv."""

import base64
import contextlib
from collections.abc import Iterable
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ValidationError

from gitmeta_format.directory import DIRECTORY_PATH, parse_directory
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing, UsageError
from gitmeta_format.mirrorlist import parse_mirrorlist
from gitmeta_format.names import ChannelName, check_name
from gitmeta_format.static import Pointer, head_path, parse_pointer
from gitmeta_format.urls import join_url, redact, split_login
from gitmeta_mirror.fetch.download import Downloader, Unauthorized
from gitmeta_mirror.settings import ChannelSettings, Settings
from gitmeta_mirror.store.gitcmd import run_git
from gitmeta_mirror.store.release import Release

_MOST_PAGES = 1000
_SILENT_SECONDS = 600  # the primary may have to pack a whole history first
_Name = Annotated[str, AfterValidator(lambda name: check_name(name, "release or channel"))]


class ListedRelease(BaseModel):
    name: _Name
    private: bool
    channels: list[_Name]


class _ReleaseList(BaseModel):
    items: list[ListedRelease]
    next: str | None


class Primary(contextlib.AbstractContextManager["Primary"]):
    def __init__(self, settings: Settings) -> None:
        if settings.server.primary is None:
            raise UsageError("this server is not a replica: server.primary is not set")
        self._url = urlsplit(settings.server.primary)._replace(query="", fragment="").geturl()
        self._downloader = Downloader(ChannelSettings(baseurl=(self._url,)), settings.limits.value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._downloader.__exit__(*error)

    def __str__(self) -> str:
        return redact(self._url)

    def releases(self) -> list[ListedRelease]:
        """The releases that the login may see."""
        url, query = join_url(self._url, "api/v1/releases"), ""
        found: list[ListedRelease] = []
        for _ in range(_MOST_PAGES):
            raw = self._downloader.read(f"{url}?{query}")
            try:
                page = _ReleaseList.model_validate_json(raw)
                found += page.items
            except (ValidationError, UsageError):
                raise BadData(f"{redact(url)} is not a gitmeta server's list of releases") from None
            if not page.next:
                return found
            query = urlsplit(page.next).query  # the rest is its public address, maybe another host
        raise BadData(f"{redact(url)} has more than {_MOST_PAGES} pages")

    def lineage(self, release: str) -> bytes:
        """The release's former names, as JSON. An older primary tells of none."""
        with contextlib.suppress(Missing):
            return self._downloader.read(join_url(self._url, f"api/v1/releases/{release}/lineage"))
        return b"{}"

    def needs_login(self, release: str) -> bool:
        """Whether a release that is not listed is there, and only hidden from this login."""
        try:
            self._downloader.read(join_url(self._url, f"api/v1/releases/{release}"))
        except DownloadError as error:
            return isinstance(error, Unauthorized)
        return False

    def head(self, name: ChannelName) -> Pointer | None:
        """None until the primary has written its static files."""
        path = f"git/{name.release}.git/static/{head_path(name.channel, 'full')}"
        with contextlib.suppress(Missing):
            return parse_pointer(self._downloader.read(join_url(self._url, path)))
        return None

    def package_mirrors(self, name: ChannelName) -> tuple[str, ...]:
        with contextlib.suppress(Missing):
            raw = self._downloader.read(join_url(self._url, f"mirrorlist/{name}"))
            return tuple(parse_mirrorlist(raw).mirrors)
        return ()

    def upstream_digests(self, name: ChannelName) -> tuple[str, ...]:
        """Return the digests of the channel's upstream URLs, or none from an older primary."""
        url = f"{join_url(self._url, DIRECTORY_PATH)}?release={name.release}"
        with contextlib.suppress(DownloadError, BadData):
            listed = parse_directory(self._downloader.read(url))
            return tuple(url for each in listed if str(name) in each.names for url in each.urls)
        return ()

    def fetch(self, release: Release, name: str, refspecs: Iterable[str]) -> None:
        """Fetch from the release that the primary calls `name`."""
        url, login = split_login(join_url(self._url, f"git/{name}.git"))
        config = {
            "fetch.fsckObjects": "true",
            "http.followRedirects": "false",  # git would take the login along
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": str(_SILENT_SECONDS),
        }
        if login:
            secret = base64.b64encode(":".join(login).encode()).decode()
            config["http.extraHeader"] = f"Authorization: Basic {secret}"
        env = {"GIT_CONFIG_COUNT": str(len(config))}
        for number, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        options = "--quiet", "--prune", "--no-tags", "--no-write-fetch-head"
        try:
            run_git(release.git_dir, "fetch", *options, url, *refspecs, env=env)
        except GitmetaError as error:
            raise DownloadError(f"{self}: {error}") from None
