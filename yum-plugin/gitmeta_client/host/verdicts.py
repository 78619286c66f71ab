"""What a repository's cache is, from its files alone, and what dnf must be told of it."""

import time
from typing import Optional

from gitmeta_client.cache.output import Output, read_held
from gitmeta_client.host.repo import Repo, Verdict
from gitmeta_client.request import Request
from gitmeta_client.trust import CacheFacts
from gitmeta_format.urls import redact, split_login


def cache_facts(
    repo: Repo, output: Output, request: Optional[Request] = None, reads_files: bool = False
) -> CacheFacts:
    """Read what a repository's cache is.

    Without `reads_files`, a file that gitmeta wrote counts as whole if it has the right size.
    """
    receipt, checked = output.receipt, output.checked
    is_old = time.time() - checked > repo.metadata_expire or int(repo.changed) > int(checked)
    facts = CacheFacts(None, checked > 0, is_old and repo.metadata_expire >= 0, checked=checked)
    held = read_held(output) if reads_files or not receipt else None
    if receipt is None:
        return facts._replace(has_wanted_types=bool(held and held.has(repo.types)))
    return facts._replace(
        accepted_under=receipt.terms,
        is_whole=held.has(()) if held else output.is_whole(),
        has_wanted_types=receipt.covers(repo.types),
        is_from_named_source=bool(request and request.source_named(receipt.source)),
    )


def cache_verdict(request: Request, output: Output) -> Verdict:
    """Return the verdict for a cache that dnf is to load as it is."""
    receipt = output.receipt
    if receipt is None:
        return Verdict(ready=True)
    verdict = Verdict(ready=True, verified=True, pinned=bool(receipt.terms.pin))
    source = request.source_named(receipt.source)
    if not (source and source.pin and receipt.packages):
        return verdict
    from gitmeta_format.locations import ladder  # most runs need none of that module

    baseurl = source.baseurl(receipt.snapshot)
    url, login = redact(baseurl) + ladder(max(receipt.levels, 0)), split_login(baseurl)[1]
    mirrors = request.upstream.network if request.upstream else request.network
    # dnf has one set of options for all baseurls. Where the server needs others, it stands alone.
    for_mirrors_only = mirrors.login or mirrors.headers or mirrors.sslverifystatus
    server = request.network
    differs = (server.proxy, server.sslclientcert) != (mirrors.proxy, mirrors.sslclientcert)
    alone = ("", "") if for_mirrors_only or server.extra_cas or differs else None
    return verdict._replace(packages=url, packages_login=login or alone)
