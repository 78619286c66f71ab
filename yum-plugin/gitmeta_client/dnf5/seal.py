"""Making dnf5 load a cache as it is.

dnf5 checks repo_gpgcheck at every load, and upstream's signature does not fit the local
repomd.xml, so the check must be off. But dnf5 downloads whenever it dislikes a cache, and a plugin
cannot set cache-only for one repository. So a signed or pinned repository is sealed until it has
been loaded, in two ways that do not depend on each other:

- `throttle` is below `minrate`. dnf5 refuses to set up any download with those.
- dnf5/after-load stops dnf5 if the cache's receipt is gone. A download would have removed it.
"""

from pathlib import Path
from typing import List, NamedTuple, Optional, Sequence

from gitmeta_client.cache.output import Output
from gitmeta_client.dnf5.actions import Actions, join_items, request, set_option
from gitmeta_client.host.session import Repo, Verdict


class Change(NamedTuple):
    key: str
    value: str
    before: Optional[str]  # put back after the load; None: it stays


class Plan(NamedTuple):
    changes: List[Change]
    receipt: Optional[Path]  # set if the repository is sealed


def needs_seal(repo: Repo, verdict: Verdict) -> bool:
    return verdict.ready and (repo.is_pinned or (verdict.verified and repo.keys is not None))


def plan_load(dnf: Actions, repo: Repo, verdict: Verdict) -> Plan:
    sealed = needs_seal(repo, verdict)
    values = [("metadata_expire", "-1")]
    values += [("minrate", "1000"), ("throttle", "2"), ("repo_gpgcheck", "0")] if sealed else []
    changes = [
        Change(f"{repo.id}.{name}", value, dnf.get(f"{repo.id}.{name}")) for name, value in values
    ]
    baseurls = repo.upstream.baseurls
    if verdict.packages and baseurls and verdict.packages not in baseurls:
        changes.append(
            Change(f"{repo.id}.baseurl", join_items([*baseurls, verdict.packages]), None)
        )
    return Plan(changes, Output(repo.cache).receipt_path if sealed else None)


def apply(dnf: Actions, plan: Plan) -> Optional[str]:
    """Make all the changes, or none. Return the setting that is outranked, if one is."""
    for change in plan.changes:
        holds = dnf.set(change.key, change.value)
        if change.before is not None and float(holds) != float(change.value):
            for key, _, before in reversed(plan.changes):
                if before is not None:
                    dnf.set(key, before)
            return change.key
    return None


def handover(plans: Sequence[Plan]) -> str:
    """The request that gives dnf5/after-load its argument."""
    lines = [str(plan.receipt) for plan in plans if plan.receipt]
    for plan in plans:
        lines += [f"conf.{key}={before}" for key, _, before in plan.changes if before is not None]
    value = "\n".join(lines).replace("\\", "\\\\")  # dnf5 unescapes arguments
    return request("set", "actions_vars", name="gitmeta", value=value)


def replay(plans: Sequence[Plan]) -> List[str]:
    """The requests for a later run. While a cache is fresh, dnf5 needs telling only of seals."""
    sealed = [plan for plan in plans if plan.receipt]
    changes = (change for plan in sealed for change in plan.changes)
    return [handover(sealed), *(set_option(change.key, change.value) for change in changes)]
