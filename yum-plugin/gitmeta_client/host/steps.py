"""Keeping the repositories that follow one release-wide tag at the same step of it.

A step is one move of the tag. The tag may move between two pulls of one run, and one repository's
cache may expire before another's. dnf must never see such a mix, in which dependencies break.
"""

from typing import Callable, Dict, Iterable, List, Set, Tuple

from gitmeta_client.cache.output import Output
from gitmeta_client.host.repo import Repo

# Pulls each repository to the given step; with an empty one, to where its tag is now.
PullSteps = Callable[[Dict[Repo, str]], None]


def tag_groups(pinned: Iterable[Repo]) -> List[List[Repo]]:
    """Return the repositories that share a release and a pin, where that is a release-wide tag."""
    groups: Dict[Tuple[str, str], List[Repo]] = {}
    for repo in pinned:
        receipt = Output(repo.cache).receipt
        if receipt:
            release = receipt.source.partition("#")[0].rstrip("/").rpartition("/")[2]
            groups.setdefault((release, receipt.terms.pin), []).append(repo)
    return [group for group in groups.values() if len(group) > 1 and _steps(group)]


def is_mixed(group: List[Repo]) -> bool:
    return len(set(_steps(group).values())) > 1


def align(group: List[Repo], fresh: Set[Repo], pull: PullSteps) -> None:
    """Bring a group to one step. `fresh` has the repositories that this run has pulled."""
    if fresh.isdisjoint(group) and not is_mixed(group):
        return
    # A cache with no step may be from before the tag was release-wide.
    steps = _steps(group)
    leader = next((repo for repo in steps if repo in fresh), next(iter(steps)))
    pull(
        {repo: "" for repo in group if repo not in fresh and (repo == leader or repo not in steps)}
    )
    steps = _steps(group)
    wanted = steps.get(leader, "")
    pull({repo: wanted for repo, step in steps.items() if step != wanted})


def _steps(group: List[Repo]) -> Dict[Repo, str]:
    receipts = ((repo, Output(repo.cache).receipt) for repo in group)
    return {repo: receipt.step for repo, receipt in receipts if receipt and receipt.step}
