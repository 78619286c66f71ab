"""One pull: get the current snapshot, and write it to a folder. Start reading at `run_stages`."""

import contextlib
from typing import Optional

from gitmeta_client import accounts, trust
from gitmeta_client.cache.output import Held, Output, read_held
from gitmeta_client.cache.store import Store
from gitmeta_client.checks import Checks
from gitmeta_client.outcome import KeptOutdated, LeftToDnf, NotMirrored, Outcome, Result
from gitmeta_client.request import Request
from gitmeta_client.transport.connections import Connections
from gitmeta_client.transport.finder import Down, Finder
from gitmeta_client.transport.remote import Remote
from gitmeta_format.errors import BadData, DownloadError

__all__ = ["KeptOutdated", "LeftToDnf", "NotMirrored", "Result", "attempt", "pull", "run_stages"]


def pull(
    request: Request, down: Optional[Down] = None, connections: Optional[Connections] = None
) -> Result:
    """Make request.folder hold the current snapshot. On an error it is left as it was.

    Pulls that are given the same `down` and `connections` share dead servers and live connections.
    """
    with contextlib.closing(Connections()) as own:
        outcome = attempt(request, {} if down is None else down, connections or own)
    if outcome.problem:
        raise outcome.problem
    return outcome.result


def attempt(request: Request, down: Down, connections: Connections) -> Outcome:
    """Do as `pull`, but return a failed download in the outcome, and keep the accounts."""
    with Store(request.store).opened() as store:
        output = Output(request.folder)
        held = read_held(output) if output.receipt or request.is_dnf_cache else None
        finder = Finder(request, store, held, down, connections)
        return accounts.settle(request, finder, held, run_stages(request, store, finder, held))


def run_stages(
    request: Request, store: Store, finder: Finder, held: Optional[Held], writes: bool = True
) -> Outcome:
    """Take a pull from what is held to its outcome. Without `writes`, it ends in the store."""
    trust.check_policy(request.terms)
    checks, claim = Checks(request, store, finder, held if writes else None), None
    try:
        if not finder.may_find_one():
            return Outcome(NotMirrored("neither its mirror list nor its mirror names a source"))

        # What does upstream claim is current, and is that held already?
        claim = finder.upstream.claim() if request.terms.follows_upstream else None
        if checks.keeps_held(claim):
            return Outcome()
        reason = finder.why_dnf_does_better()
        if reason:
            return Outcome(LeftToDnf(reason))

        # Which source has it? If one fails, `trying` notes why, and the next has its turn.
        for found in finder.sources():
            with finder.trying(found):
                remote = Remote(found, request, store)
                pointer = remote.find(claim)
                if checks.keeps_held(claim, pointer):
                    return Outcome(source=found.source, pointer=pointer)

                # Fetch it, let trust.py decide on it, and write it, which verifies the shards.
                with store.receiving(pointer.commit):
                    commit, before = remote.fetch(pointer, held)
                    new = Outcome(None, found.source, pointer, commit, checks.take(commit, claim))
                    if writes:
                        from gitmeta_client.writing import write  # most pulls need none of it

                        new = write(request, store, new, before)
                store.note_source(found.source, request.sources)
                return new
        raise finder.failure()
    except NotMirrored as error:
        return Outcome(error)
    except (DownloadError, BadData) as error:
        reason = checks.why_outdated_stays(claim)
        kept = KeptOutdated(f"{error}; going on with the outdated metadata, since {reason}")
        return Outcome(kept if reason else error)
