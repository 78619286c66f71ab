"""Judging a repository's cache from its files alone, as every run of dnf does first."""

import time
from typing import Optional

from gitmeta_client.cache.output import Output, Receipt
from gitmeta_client.host.repo import Need, Repo, Verdict
from gitmeta_client.request import Request
from gitmeta_client.source import Source, parse_source, source_at
from gitmeta_format.urls import split_login


def is_usable(repo: Repo, request: Request, output: Output, need: Need, is_pinned: bool) -> bool:
    """Whether the cache can serve this run with no request."""
    receipt = output.receipt
    if receipt is None:
        return output.checked > 0 and not is_pinned and not _has_expired(repo, output, need)
    policy = request.terms
    # Where a source is the authority, what another source gave says nothing.
    is_right_source = policy.follows_upstream or _source_of(receipt, request) is not None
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
    source = _source_of(receipt, request)
    if not (source and source.pin and receipt.packages):
        return verdict
    url, login = split_login(source.baseurl(receipt.snapshot))
    mirrors = request.upstream.network if request.upstream else request.network
    # dnf has one set of options for all baseurls. Where the server needs others, it stands alone.
    for_mirrors_only = mirrors.login or mirrors.headers or mirrors.sslverifystatus
    differs = request.network.extra_cas or request.network.proxy != mirrors.proxy
    alone = ("", "") if for_mirrors_only or differs else None
    return verdict._replace(packages=url, packages_login=login or alone)


def _source_of(receipt: Receipt, request: Request) -> Optional[Source]:
    """Return the configured source, with its login, that the receipt names."""
    sources = request.sources
    if request.server_pin:
        sources = (
            source_at(request.server, parse_source(receipt.source).name, request.server_pin),
        )
    return next((source for source in sources if str(source) == receipt.source), None)


def _has_expired(repo: Repo, output: Output, need: Need) -> bool:
    if need is not Need.FRESH or repo.metadata_expire < 0:
        return need is Need.NOW
    checked = output.checked
    return time.time() - checked > repo.metadata_expire or int(repo.changed) > int(checked)
