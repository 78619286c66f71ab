"""Turning a repository's settings and gitmeta.conf into a request."""

import fnmatch
from typing import Optional, Tuple

from gitmeta_client.host.bindings import Binding
from gitmeta_client.host.repo import Repo, Unbound
from gitmeta_client.host.settings import Settings
from gitmeta_client.network import Network
from gitmeta_client.request import Request
from gitmeta_client.source import Source, parse_source, source_at
from gitmeta_format.names import LATEST, parse_channel
from gitmeta_format.repofile import parse_flag, split_list
from gitmeta_format.urls import origin, redact


def request_for(repo: Repo, settings: Settings, binding: Optional[Binding] = None) -> Request:
    """Make the request for a repository's pull.

    Give the `binding` of a repository that the machine's pin covers.
    """
    sources, keys = _sources(repo, settings, binding), repo.keys
    if keys and any(source.pin for source in sources):
        # A snapshot with holds or picks has the server's signature.
        locations = (*keys.locations, *settings.gpgkey)
        keys = keys._replace(locations=locations, accepted=settings.gpgkey)
    trust = parse_flag(repo.gitmeta_trust) if repo.gitmeta_trust else settings.gitmeta_trust
    return Request(
        folder=repo.cache,
        store=repo.store,
        sources=sources,
        types=repo.types,
        upstream=repo.upstream,
        trust=trust and not _would_lift_baseurls_pin(repo, sources),
        keys=keys,
        server=settings.server,
        network=server_network(repo.upstream.network, settings),
        is_dnf_cache=True,
        solv=repo.solv if settings.patch_solv else None,
        discover=settings.discover,
        wait=settings.wait,
        on_miss=settings.on_miss,
        clone_below=settings.clone_below,
        origin=binding.origin if binding else "",
    )


def _would_lift_baseurls_pin(repo: Repo, sources: Tuple[Source, ...]) -> bool:
    """Whether an unpinned gitmeta= line names the server at which the baseurl has a tag."""
    hosts = {origin(source.url) for source in repo.upstream.served if source.pin}
    return any(not source.pin and origin(source.url) in hosts for source in sources)


def _sources(repo: Repo, settings: Settings, binding: Optional[Binding]) -> Tuple[Source, ...]:
    if binding and binding.channel:
        tag = settings.tag_for(binding.release)
        return (source_at(settings.server, parse_channel(binding.channel), tag),)
    sources = tuple(map(parse_source, split_list(repo.gitmeta)))
    if not is_covered(repo, settings):
        return sources
    for release in (source.name.release for source in sources):
        if not settings.tag_for(release):
            raise Unbound(f"its gitmeta= line names {release}, which pin= does not list", "")
    return tuple(source._replace(pin=settings.tag_for(source.name.release)) for source in sources)


def is_covered(repo: Repo, settings: Settings) -> bool:
    """Whether the pin of gitmeta.conf applies to a repository. One of its own comes first."""
    has_latest = any(url.endswith(f"@{LATEST}") for url in split_list(repo.gitmeta))
    if not settings.pin or repo.is_pinned or has_latest:
        return False
    if settings.line_for(repo.id):
        return True
    is_at_home = all(is_at_server(source, settings) for source in repo.upstream.served)
    if repo.served_selector and is_at_home:
        return False
    return not any(fnmatch.fnmatchcase(repo.id, glob) for glob in settings.unpinned)


def is_at_server(source: Source, settings: Settings) -> bool:
    """Whether a source is at the server that gitmeta.conf names."""
    there = settings.server and source_at(settings.server, source.name).url
    return bool(there) and redact(there) == redact(source.url)


def server_network(mirrors: Network, settings: Settings) -> Network:
    """Return the settings for a gitmeta server, given those for the repository's own mirrors.

    The login, headers and demand for OCSP are meant for the mirrors alone, and a private CA of
    theirs must not hide the system's.
    """
    network = mirrors._replace(
        login=None,
        headers=(),
        user_agent=Network().user_agent,
        sslverifystatus=False,
        sslcacert="",
        extra_cas=tuple(filter(None, [mirrors.sslcacert, settings.sslcacert])),
        timeout=settings.timeout,
        minrate=settings.minrate,
    )
    if settings.proxy:
        network = network._replace(proxy=settings.proxy, proxy_auth_method="any")
    if settings.sslclientcert:
        network = network._replace(
            sslclientcert=settings.sslclientcert, sslclientkey=settings.sslclientkey
        )
    return network
