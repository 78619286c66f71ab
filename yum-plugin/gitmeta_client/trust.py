"""Whether a snapshot may be used. This is the one place that decides it, and it does no I/O.

Filling dnf's cache skips dnf's own checks, so they are made here. Upstream says what is current;
the gitmeta server only delivers it. Every rule that applies must hold, both for a snapshot that
is offered and for the one that is cached:

1. A pin needs something to vouch for it: a signature, a trusted server, or being the SHA-256 of
   repomd.xml. A pin that is a hash must match.
2. Without a pin or a trusted server, repomd.xml must be in upstream's metalink, and equal that of
   the mirror, whichever of the two were asked. An alternate counts only if the mirror has it.
3. Where keys are demanded, one of them must have signed repomd.xml.
4. Without a pin, a snapshot older than the newest that the machine has seen is taken only if
   upstream lists it as current. Only the user's choice of another channel starts that count anew.
5. When no source can deliver, an outdated cache stays only if the user has chosen that, or if the
   user allows it where the metalink still lists it, so that dnf would accept it too.
6. A cache serves with no request only under the settings that accepted it, whole, and until dnf
   would take it for expired. What only a trusted server vouched for goes when that trust ends.
7. A user other than root asks upstream whenever dnf would, and root's cache only spares the
   download. A pin and a search take root's cache as it is, if that is the more recent.

The checksums in repomd.xml then vouch for the files, which are checked as they are joined. Where
upstream is a gitmeta server's baseurl, the repomd.xml and signature are that baseurl's own.
"""

import enum
from typing import Iterable, NamedTuple, Optional

from gitmeta_format.errors import UsageError
from gitmeta_format.mirrorlist import MirrorList
from gitmeta_format.names import is_hash, is_sha256
from gitmeta_format.repomd import Repomd
from gitmeta_format.served import Note


class Policy(NamedTuple):
    """The settings under which a snapshot is accepted. Under others it must be checked again."""

    pin: str = ""
    trust: bool = False  # the server says what is current
    keys: str = ""  # a digest of the keys that must have signed it; empty if none must

    @property
    def follows_upstream(self) -> bool:
        """Whether upstream, and not the server or a pin, says what is current."""
        return not (self.trust or self.pin)


class UpstreamClaim(NamedTuple):
    """What upstream says is current. At least one of the first two fields is there."""

    metalink: Optional[MirrorList]
    mirrored: Optional[Repomd]  # what the client's own mirror has
    note: Optional[Note] = None  # set if that mirror is a gitmeta server's baseurl
    move: str = ""  # the move of a release-wide tag that the baseurl is at

    @property
    def snapshot_sha256(self) -> Optional[str]:
        """The SHA-256 by which a source knows the snapshot."""
        return self.note.repomd if self.note else self.sha256

    @property
    def sha256(self) -> Optional[str]:
        """The SHA-256 of the current repomd.xml."""
        if self.mirrored:
            return self.mirrored.sha256
        current = self.metalink.repomds[0] if self.metalink else ()
        return next((hash.digest for hash in current if hash.kind == "sha256"), None)

    def is_current(self, repomd: Repomd) -> bool:
        """Whether upstream lists this as its current repomd.xml, not as an alternate."""
        if self.metalink:
            return self.metalink.rank(repomd.raw) == 0
        return self.mirrored is not None and self.mirrored.raw == repomd.raw

    def allows(self, repomd: Repomd) -> bool:
        """Whether plain dnf would accept this repomd.xml from a mirror that lags."""
        return self.metalink is not None and self.metalink.rank(repomd.raw) is not None


class Candidate(NamedTuple):
    """A snapshot, with what the caller has found out about it."""

    repomd: Repomd
    snapshot: str  # its id; empty for dnf's own download
    signature_fault: str = ""  # why the demanded keys do not vouch for it


class Holdings(NamedTuple):
    """What the machine already has."""

    cached: Optional[Candidate] = None  # what the folder holds, if that has every wanted file
    accepted_under: Optional[Policy] = None  # None for dnf's own download
    newest_seen: Optional[Repomd] = None  # the later of the folder's and the store's
    is_from_named_source: bool = True  # the settings still name the source that it came from
    baseurl_has_pin: bool = False


class Need(enum.Enum):
    """How recent the command wants its metadata."""

    CACHE_ONLY = enum.auto()  # -C
    ANY = enum.auto()  # search: what is there, however old
    FRESH = enum.auto()  # within metadata_expire
    NOW = enum.auto()  # --refresh, makecache


class CacheFacts(NamedTuple):
    """What the files of dnf's cache tell of it."""

    accepted_under: Optional[Policy]  # None for dnf's own download
    is_whole: bool
    is_expired: bool  # by metadata_expire, or since its .repo file has changed
    has_wanted_types: bool = True
    is_from_named_source: bool = True
    checked: float = 0  # when it was last known to be current

    def serves(self, need: Need) -> bool:
        """Whether dnf would load such a cache of its own, and ask nobody."""
        is_due = need is Need.NOW or (need is Need.FRESH and self.is_expired)
        return self.is_whole and self.has_wanted_types and not is_due


class Action(enum.Enum):
    TAKE = "take"  # the offered snapshot
    KEEP = "keep"  # the cached one
    REFUSE = "refuse"
    DISCARD = "discard"  # the cached one, so that dnf cannot load it under -C either


class Decision(NamedTuple):
    action: Action
    reason: str
    upstream_may_overrule: bool = False  # upstream was not asked, and its claim could change this


def decide_unasked(policy: Policy, cache: CacheFacts, need: Need) -> Action:
    """Say whether a cache serves a run of dnf with no request at all."""
    earlier = cache.accepted_under
    if earlier and earlier.trust and not policy.trust:
        return Action.DISCARD
    is_accepted = earlier == policy if earlier else not policy.pin
    # Where a source is the authority, what another source gave says nothing.
    is_vouched_for = policy.follows_upstream or cache.is_from_named_source
    if need is Need.CACHE_ONLY:  # dnf itself names a type that is missing
        cache = cache._replace(has_wanted_types=True)
    return Action.KEEP if is_accepted and is_vouched_for and cache.serves(need) else Action.REFUSE


def need_with_roots_copy(
    own: CacheFacts, roots: CacheFacts, need: Need, is_pinned: bool, is_dnf5: bool, is_signed: bool
) -> Optional[Need]:
    """Return the need with which a user goes on from root's cache; None if the user's own stays."""
    if is_dnf5 and not is_pinned and roots.serves(Need.ANY) and not own.serves(Need.ANY):
        return need  # dnf5 would take root's itself, and ask nobody
    # dnf would check its own signed download with the user's keyring, which may lack the key.
    if not roots.is_whole or (is_signed and roots.accepted_under is None):
        return None
    is_newer = roots.checked > own.checked
    if is_newer and (is_pinned or (need is Need.ANY and not roots.is_expired)):
        return need
    if is_pinned or own.serves(need):
        return None
    return Need.NOW if is_newer and need is not Need.CACHE_ONLY else None


def decide(
    policy: Policy, claim: Optional[UpstreamClaim], held: Holdings, offered: Optional[Candidate]
) -> Decision:
    """With nothing offered, the question is whether the cache can stay without asking a source."""
    check_policy(policy)
    cached = held.cached
    if cached and _is_wanted(policy, claim, held, offered) and not _fault(policy, claim, cached):
        return Decision(Action.KEEP, "the cached snapshot is current")
    if offered is None:
        return Decision(Action.REFUSE, "the cached snapshot is not known to be current")
    fault = _fault(policy, claim, offered)
    if fault:
        return Decision(Action.REFUSE, fault)
    seen = held.newest_seen
    if seen and _is_rollback(policy, claim, seen, offered.repomd):
        reason = (
            f"the snapshot is a rollback: its timestamp is {offered.repomd.timestamp}, this "
            f"machine has seen {seen.timestamp}, and upstream does not list it as current"
        )
        return Decision(Action.REFUSE, reason, upstream_may_overrule=claim is None)
    return Decision(Action.TAKE, "the offered snapshot passes every rule")


def decide_on_miss(
    policy: Policy, claim: Optional[UpstreamClaim], held: Holdings, on_miss: str
) -> Decision:
    """Say whether an outdated cache can stay. `on_miss` is "download", "listed" or "keep"."""
    cached = held.cached
    if policy.pin or held.baseurl_has_pin:
        return Decision(Action.REFUSE, "a pin holds or fails")
    if not cached or cached.signature_fault or held.accepted_under not in (None, policy):
        return Decision(Action.REFUSE, "nothing is cached that these settings accept")
    if on_miss == "keep":
        return Decision(Action.KEEP, "on_miss=keep")
    if on_miss == "listed" and claim and claim.allows(cached.repomd):
        return Decision(Action.KEEP, "the metalink still lists it")
    return Decision(Action.REFUSE, "the cached snapshot is outdated")


def check_policy(policy: Policy) -> None:
    """Raise if no snapshot could be accepted under these settings."""
    if policy.pin and not (policy.trust or policy.keys or is_sha256(policy.pin)):
        raise UsageError(
            f"nothing vouches for the pin @{policy.pin}: it needs repo_gpgcheck=1 or "
            "gitmeta_trust=1, unless it is the SHA-256 of repomd.xml"
        )


def newest_seen(
    seen: Iterable[Repomd], earlier_channels: Iterable[str], channels: Iterable[str]
) -> Optional[Repomd]:
    """Return what rule 4 compares with. Failing over to a second source is no choice of channel."""
    before, now = set(earlier_channels), set(channels)
    if before and now and before.isdisjoint(now):
        return None
    return max(seen, key=lambda repomd: repomd.timestamp, default=None)


def _is_wanted(
    policy: Policy, claim: Optional[UpstreamClaim], held: Holdings, offered: Optional[Candidate]
) -> bool:
    """Whether the cached snapshot is the one that the policy asks for."""
    assert held.cached
    repomd = held.cached.repomd
    if policy.pin and held.accepted_under is None:  # dnf's own download has no snapshot id
        return False
    if offered:
        return offered.repomd.raw == repomd.raw
    if policy.follows_upstream:
        return claim is not None and (claim.sha256 == repomd.sha256 or claim.is_current(repomd))
    # A pin's receipt also says where its packages are, so a new source must be asked.
    return held.accepted_under == policy and is_hash(policy.pin) and held.is_from_named_source


def _fault(policy: Policy, claim: Optional[UpstreamClaim], candidate: Candidate) -> str:
    """Return which of rules 1 to 3 a snapshot breaks; nothing if it breaks none."""
    repomd = candidate.repomd
    got = repomd.sha256 if is_sha256(policy.pin) else candidate.snapshot
    if is_hash(policy.pin) and not got.startswith(policy.pin):
        return f"the pin is {policy.pin}, but the server sent {got}"
    if policy.follows_upstream:
        if claim is None:
            return "upstream has not said what is current"
        if claim.metalink and claim.metalink.rank(repomd.raw) is None:
            return f"the snapshot's repomd.xml ({repomd.sha256:.12}) is not in the metalink"
        if claim.mirrored and claim.mirrored.raw != repomd.raw:
            return (
                f"the snapshot's repomd.xml is not the mirror's: "
                f"expected sha256 {claim.mirrored.sha256:.12}, got {repomd.sha256:.12}"
            )
        if not (claim.mirrored or claim.is_current(repomd)):
            return "the snapshot is one of the metalink's alternates, which no mirror has offered"
    return candidate.signature_fault


def _is_rollback(
    policy: Policy, claim: Optional[UpstreamClaim], seen: Repomd, offered: Repomd
) -> bool:
    if policy.pin or offered.timestamp >= seen.timestamp or (claim and claim.is_current(offered)):
        return False
    # Removing the newest record lowers the timestamp too. Where keys are demanded, that could also
    # be the replay of a state that was signed before the record was added.
    return not (policy.trust and not policy.keys and offered.is_part_of(seen))
