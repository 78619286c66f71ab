"""Keeping the repositories that follow one release-wide tag at the same move of it.

The tag may move between two pulls of one run, and one repository's cache may expire before
another's. dnf must never see such a mix, in which dependencies break.
"""

from typing import Callable, Dict, List, Mapping, Set, Tuple

from gitmeta_client.cache.output import Output
from gitmeta_client.cache.state import read_state
from gitmeta_client.host.repo import Repo
from gitmeta_client.request import Request
from gitmeta_format.checksum import sha256
from gitmeta_format.urls import redact

# Pulls each repository to the given move; with an empty one, to where its tag is now.
PullMoves = Callable[[Dict[Repo, str]], None]


def tags_of(request: Request) -> Set[str]:
    """Name the tag that a request follows, once for each server that it may ask."""
    is_by_baseurl = request.upstream and request.terms.follows_upstream
    sources = request.upstream.served if request.upstream and is_by_baseurl else request.sources
    return {f"{redact(source.url).rstrip('/')}@{source.pin}" for source in sources if source.pin}


def move_of(repo: Repo) -> str:
    """Return the move that a repository's cache holds; nothing if that is not known."""
    output = Output(repo.cache)
    if output.receipt:
        return output.receipt.move
    state = read_state(repo.store)  # dnf's own download, from a tag's baseurl
    return state.mirror_move if state.mirror_repomd == sha256(output.repomd) else ""


def tag_groups(tags: Mapping[Repo, Set[str]]) -> List[List[Repo]]:
    """Group the repositories that have a release-wide tag of one server in common."""
    groups: List[Tuple[Set[str], List[Repo]]] = []
    for repo, own in tags.items():
        joined = [group for group in groups if group[0] & own]
        groups = [group for group in groups if group not in joined]
        members = [member for _, earlier in joined for member in earlier]
        groups.append((own.union(*(names for names, _ in joined)), [*members, repo]))
    return [group for _, group in groups if len(group) > 1 and any(map(move_of, group))]


def is_mixed(group: List[Repo]) -> bool:
    return len(set(map(move_of, group)) - {""}) > 1


def align(group: List[Repo], pulled: Mapping[Repo, bool], pull: PullMoves) -> None:
    """Bring a group to one move. `pulled` says of each pull in this run whether it worked."""

    def fresh_move() -> str:
        return next(filter(None, (move_of(repo) for repo in group if pulled.get(repo))), "")

    if not any(repo in pulled for repo in group) and len(set(map(move_of, group))) == 1:
        return
    if not fresh_move():
        pull({repo: "" for repo in group if repo not in pulled})
    wanted = fresh_move()
    if wanted:
        pull({repo: wanted for repo in group if pulled.get(repo, True) and move_of(repo) != wanted})
