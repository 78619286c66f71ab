"""Turning a repository's settings and gitmeta.conf into a request."""

from gitmeta_client.host.repo import Repo
from gitmeta_client.host.settings import Settings
from gitmeta_client.network import Network
from gitmeta_client.request import Request
from gitmeta_client.source import parse_source
from gitmeta_format.repofile import parse_flag, split_list


def request_for(repo: Repo, settings: Settings) -> Request:
    urls, pin = split_list(repo.gitmeta), machine_pin(repo, settings)
    keys = repo.keys
    if keys and (
        pin or repo.is_pinned
    ):  # a snapshot with holds or picks has the server's signature
        keys = keys._replace(locations=(*keys.locations, *settings.gpgkey))
    return Request(
        folder=repo.cache,
        store=repo.store,
        sources=tuple(parse_source(f"{url}@{pin}" if pin else url) for url in urls),
        types=repo.types,
        upstream=repo.upstream,
        trust=parse_flag(repo.gitmeta_trust) if repo.gitmeta_trust else settings.gitmeta_trust,
        keys=keys,
        server=settings.server,
        network=server_network(repo.upstream.network, settings),
        is_dnf_cache=True,
        solv=repo.solv if settings.patch_solv else None,
        discover=settings.discover,
        server_pin="" if urls else pin,
        wait=settings.wait,
        on_miss=settings.on_miss,
        clone_below=settings.clone_below,
        may_crash=repo.may_crash,
    )


def machine_pin(repo: Repo, settings: Settings) -> str:
    """Return the pin of gitmeta.conf, unless the repository has its own or no server has it."""
    if repo.gitmeta:
        has_own = repo.is_pinned or any(url.endswith("@latest") for url in split_list(repo.gitmeta))
        return "" if has_own else settings.pin
    return settings.pin if settings.server and repo.upstream.is_remote else ""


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
