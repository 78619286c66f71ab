"""Where dnf 4 gets the packages of a snapshot that a pin or a trusted server chose."""

import contextlib
import os
from typing import Any, Callable, ContextManager, List, Optional

from gitmeta_client.dnf4.config import with_options
from gitmeta_client.host.packages import download_options, package_mirrors
from gitmeta_client.host.repo import Verdict
from gitmeta_client.request import Request


class PackageDownloads:
    """The packages of one dnf.repo.Repo, which dnf has loaded under this verdict."""

    def __init__(self, repo: Any, request: Request, verdict: Verdict) -> None:
        self._repo = repo
        self._request = request
        self._verdict = verdict
        self._mirrors: Optional[List[str]] = None

    @property
    def are_kept(self) -> bool:
        return bool(self._verdict.packages)

    def downloading(self, packages: List[Any]) -> ContextManager[object]:
        """While in this block, dnf asks the server for the packages that it keeps.

        dnf names its cache after the options that are changed, so they must not stay so.
        """
        verdict = self._verdict
        # A package with an xml:base comes from that host, which must not get the server's login.
        is_elsewhere = verdict.packages_login and any(package.baseurl for package in packages)
        if is_elsewhere or not verdict.packages:
            return contextlib.ExitStack()
        self._repo.pkgdir = self._repo.pkgdir
        return with_options(self._repo, download_options(self._request, verdict))

    def download_key(self, url: str, descriptor: int, by_dnf: Callable[[str, int], None]) -> None:
        """Download a package key with options of its own.

        dnf keeps the options of its first download, and would send a key's host their login.
        """
        if self._verdict.packages_login is None or url.startswith("file:"):
            by_dnf(url, descriptor)
            return
        from gitmeta_client.transport.web import Web  # most runs need no HTTP

        assert self._request.upstream
        with open(descriptor, "wb", closefd=False) as file:
            file.write(Web(self._request.upstream.network).read(url))

    def locate(self, location: str, by_dnf: Callable[[], Optional[str]]) -> Optional[str]:
        """Return a package's URL, also where dnf has no copy of upstream's mirror list."""
        base = self._verdict.packages
        if not (base and location):
            found = by_dnf()
            if found or not location:
                return found
            if self._mirrors is None:
                self._mirrors = package_mirrors(self._request)
            base = next(iter(self._mirrors), "")
        return os.path.join(base, location.lstrip("/")) if base else None
