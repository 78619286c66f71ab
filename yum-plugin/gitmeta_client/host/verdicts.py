"""Judging a repository's cache from its files alone, as every run of dnf does first."""

import time

from gitmeta_client.cache.output import Output
from gitmeta_client.host.repo import Need, Repo, Verdict
from gitmeta_client.request import Request
from gitmeta_format.urls import redact, split_login


def is_usable(repo: Repo, request: Request, output: Output, need: Need, is_pinned: bool) -> bool:
    """Whether the cache can serve this run with no request."""
    receipt = output.receipt
    if receipt is None:
        return output.checked > 0 and not is_pinned and not _has_expired(repo, output, need)
    policy = request.terms
    # Where a source is the authority, what another source gave says nothing.
    is_right_source = policy.follows_upstream or request.source_named(receipt.source) is not None
    return (
        receipt.terms == policy
        and is_right_source
        and (receipt.covers(repo.types) or need is Need.CACHE_ONLY)
        and output.is_whole()
        and not _has_expired(repo, output, need)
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
    differs = server.extra_cas or (server.proxy, server.sslclientcert) != (
        mirrors.proxy,
        mirrors.sslclientcert,
    )
    alone = ("", "") if for_mirrors_only or differs else None
    return verdict._replace(packages=url, packages_login=login or alone)


def _has_expired(repo: Repo, output: Output, need: Need) -> bool:
    if need is not Need.FRESH or repo.metadata_expire < 0:
        return need is Need.NOW
    checked = output.checked
    return time.time() - checked > repo.metadata_expire or int(repo.changed) > int(checked)
