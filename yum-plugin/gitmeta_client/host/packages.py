"""Where the packages of a pinned or trusted snapshot come from."""

from typing import Dict, List, Union

from gitmeta_client.host.repo import Verdict
from gitmeta_client.network import NO_PROXY
from gitmeta_client.request import Request
from gitmeta_format import files

Option = Union[str, bool, List[str]]


def download_options(request: Request, verdict: Verdict) -> Dict[str, Option]:
    """Return the repository's options to replace while dnf downloads kept packages.

    No secret is in a URL, where dnf would log it.
    """
    assert request.upstream
    if verdict.packages_login is None:
        return {"baseurl": [verdict.packages, *request.upstream.baseurls]}
    network = request.network
    options: Dict[str, Option] = {
        "baseurl": [verdict.packages],
        "mirrorlist": "",
        "metalink": "",
        "username": verdict.packages_login[0],
        "password": verdict.packages_login[1],
        "sslverifystatus": False,
        "sslcacert": _ca_bundle(request),
        "sslclientcert": network.sslclientcert,
        "sslclientkey": network.sslclientkey,
    }
    if network.proxy != request.upstream.network.proxy:
        proxy = "" if network.proxy == NO_PROXY else network.proxy
        options.update(proxy=proxy, proxy_username="", proxy_password="")
    return options


def package_mirrors(request: Request) -> List[str]:
    """Return upstream's mirrors. A pull that does not ask upstream has saved no list of them."""
    from gitmeta_client.transport.upstream import Upstream
    from gitmeta_client.transport.web import Web

    assert request.upstream
    return Upstream(request.upstream, Web(request.upstream.network)).mirrors()


def _ca_bundle(request: Request) -> str:
    """dnf takes one file of CAs in place of the system's, so make one that has them all."""
    if not request.network.extra_cas:
        return ""
    bundle = request.store / "cas.pem"
    files.write_file(bundle, request.network.all_cas())
    return str(bundle)
