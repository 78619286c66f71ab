"""The trust decision, as a table: each rule and each attacker of docs/security.md."""

import pytest

from gitmeta_client.trust import (
    Action,
    CacheFacts,
    Candidate,
    Holdings,
    Need,
    Policy,
    UpstreamClaim,
    decide,
    decide_on_miss,
    decide_unasked,
    need_with_roots_copy,
    newest_seen,
)
from gitmeta_format.errors import UsageError
from gitmeta_format.mirrorlist import parse_metalink
from gitmeta_format.repomd import parse_repomd
from tests.support.repos import metalink

TAKE, KEEP, REFUSE = Action.TAKE, Action.KEEP, Action.REFUSE


def snapshot(id, **timestamps):
    records = "".join(
        f'<data type="{type}"><checksum type="sha256">{time:064}</checksum>'
        f'<location href="{type}"/><timestamp>{time}</timestamp></data>'
        for type, time in sorted(timestamps.items())
    )
    return Candidate(parse_repomd(f"<repomd>{records}</repomd>".encode()), id * 40)


OLD, NOW, NEW = (snapshot(id, primary=time) for time, id in enumerate("abc", 1))
NOW_AND_MORE = snapshot("d", primary=2, updateinfo=9)
PLAIN, SIGNED = Policy(), Policy(keys="k")
TRUSTING, TRUSTING_SIGNED = Policy(trust=True), Policy(trust=True, keys="k")
TAG, BY_ID, BY_SHA = Policy("prod", keys="k"), Policy("bbbbbbb", True), Policy(NOW.repomd.sha256)
NOTHING = Holdings()


def forged(candidate):
    return candidate._replace(signature_fault="made with another key")


def mirror(candidate):
    return UpstreamClaim(None, candidate.repomd)


def lists(*candidates, mirrored=None):
    listing = parse_metalink(metalink([], *(candidate.repomd.raw for candidate in candidates)))
    return UpstreamClaim(listing, mirrored and mirrored.repomd)


def has(candidate, policy=PLAIN):
    return Holdings(candidate, policy, candidate.repomd)


CASES = {
    "the mirror's": (PLAIN, mirror(NOW), has(OLD), NOW, TAKE, ""),
    "not the mirror's": (PLAIN, mirror(NOW), NOTHING, NEW, REFUSE, "not the mirror's"),
    "upstream not asked": (PLAIN, None, NOTHING, NOW, REFUSE, "has not said"),
    "the metalink's current": (PLAIN, lists(NOW, OLD), NOTHING, NOW, TAKE, ""),
    "not in the metalink": (PLAIN, lists(NOW, OLD), NOTHING, NEW, REFUSE, "not in the metalink"),
    "the mirror's alternate": (PLAIN, lists(NEW, NOW, mirrored=NOW), has(OLD), NOW, TAKE, ""),
    "the server's alternate": (
        PLAIN,
        lists(NEW, NOW, mirrored=NEW),
        NOTHING,
        NOW,
        REFUSE,
        "mirror",
    ),
    "an unasked alternate": (PLAIN, lists(NEW, NOW), NOTHING, NOW, REFUSE, "alternate"),
    "an older alternate": (PLAIN, lists(NEW, OLD, mirrored=OLD), has(NOW), OLD, REFUSE, "rollback"),
    "upstream went back": (PLAIN, mirror(OLD), has(NOW), OLD, TAKE, ""),
    "nothing changed": (PLAIN, mirror(NOW), has(NOW), None, KEEP, ""),
    "dnf's own download": (PLAIN, lists(NOW), has(NOW, None), None, KEEP, ""),
    "a freeze": (PLAIN, mirror(NEW), has(NOW), NOW, REFUSE, "not the mirror's"),
    "an outdated cache": (PLAIN, lists(NEW, NOW), has(NOW), None, REFUSE, "not known"),
    "signed": (SIGNED, mirror(NOW), NOTHING, NOW, TAKE, ""),
    "badly signed": (SIGNED, mirror(NOW), NOTHING, forged(NOW), REFUSE, "another key"),
    "a cache under a new key": (SIGNED, mirror(NOW), has(forged(NOW)), None, REFUSE, "not known"),
    "trusted: anything new": (TRUSTING, mirror(OLD), has(NOW), NEW, TAKE, ""),
    "trusted: must be asked": (TRUSTING, None, has(NOW, TRUSTING), None, REFUSE, "not known"),
    "trusted: a freeze": (TRUSTING_SIGNED, None, has(NOW), NOW, KEEP, ""),
    "trusted: a forgery": (TRUSTING_SIGNED, None, NOTHING, forged(NEW), REFUSE, "another key"),
    "trusted: a rollback": (TRUSTING_SIGNED, None, has(NOW), OLD, REFUSE, "rollback"),
    "trusted: upstream disagrees": (TRUSTING, mirror(NOW), has(NOW), OLD, REFUSE, "rollback"),
    "trusted: upstream went back": (TRUSTING, mirror(OLD), has(NOW), OLD, TAKE, ""),
    "trusted: a record removed": (TRUSTING, None, has(NOW_AND_MORE), NOW, TAKE, ""),
    "signed: a record withheld": (
        TRUSTING_SIGNED,
        None,
        has(NOW_AND_MORE),
        NOW,
        REFUSE,
        "rollback",
    ),
    "a tag moves back": (TAG, None, has(NEW, TAG), OLD, TAKE, ""),
    "a tag must be asked for": (TAG, None, has(NOW, TAG), None, REFUSE, "not known"),
    "a forged tag": (TAG, None, NOTHING, forged(NOW), REFUSE, "another key"),
    "a tag on dnf's own download": (TAG, None, has(NOW, None), NOW, TAKE, ""),
    "an id stays": (BY_ID, None, has(NOW, BY_ID), None, KEEP, ""),
    "another id": (BY_ID, None, NOTHING, NEW, REFUSE, "the pin is"),
    "a SHA-256": (BY_SHA, None, has(NEW), NOW, TAKE, ""),
    "a moved SHA-256": (BY_SHA, None, NOTHING, NEW, REFUSE, "the pin is"),
}


@pytest.mark.parametrize("case", CASES)
def test_decide(case):
    *given, action, reason = CASES[case]
    decision = decide(*given)
    assert (decision.action, reason in decision.reason) == (action, True)


@pytest.mark.parametrize("pin", ["prod", "2026-01-01", "b" * 40])
def test_a_pin_that_nothing_vouches_for_is_an_error(pin):
    with pytest.raises(UsageError, match="nothing vouches"):
        decide(Policy(pin), mirror(NOW), NOTHING, NOW)


@pytest.mark.parametrize(
    ("on_miss", "policy", "claim", "held", "action"),
    [
        ("download", PLAIN, lists(NEW, NOW), has(NOW), REFUSE),
        ("listed", PLAIN, lists(NEW, NOW), has(NOW), KEEP),
        ("listed", PLAIN, lists(NEW, NOW), has(OLD), REFUSE),
        ("listed", PLAIN, mirror(NEW), has(NOW), REFUSE),
        ("keep", PLAIN, mirror(NEW), has(NOW, None), KEEP),
        ("keep", SIGNED, mirror(NEW), has(forged(NOW), SIGNED), REFUSE),
        ("keep", PLAIN, mirror(NEW), has(NOW, TRUSTING), REFUSE),
        ("keep", TAG, None, has(NOW, TAG), REFUSE),
        ("keep", PLAIN, None, has(NOW)._replace(baseurl_has_pin=True), REFUSE),
    ],
)
def test_decide_on_miss(on_miss, policy, claim, held, action):
    assert decide_on_miss(policy, claim, held, on_miss).action is action


@pytest.mark.parametrize(
    ("earlier", "now", "expected"),
    [
        ("a", "b", True),
        ("ab", "ab", False),
        ("ab", "b", False),
        ("a", "ba", False),
        ("a", "", False),
    ],
)
def test_only_a_wholly_new_choice_is_another_channel(earlier, now, expected):
    assert newest_seen([NEW.repomd, OLD.repomd], earlier, now) == (None if expected else NEW.repomd)


def cache(policy=PLAIN, **facts):
    return CacheFacts(policy, is_whole=True, is_expired=False)._replace(**facts)


@pytest.mark.parametrize(
    ("policy", "facts", "serves"),
    [
        (PLAIN, cache(), "CACHE_ONLY ANY FRESH"),
        (SIGNED, cache(None), "CACHE_ONLY ANY FRESH"),
        (PLAIN, cache(is_from_named_source=False), "CACHE_ONLY ANY FRESH"),
        (PLAIN, cache(is_expired=True), "CACHE_ONLY ANY"),
        (PLAIN, cache(has_wanted_types=False), "CACHE_ONLY"),
        (PLAIN, cache(is_whole=False), ""),
        (SIGNED, cache(), ""),
        (TAG, cache(None), ""),
        (TAG, cache(TAG, is_from_named_source=False), ""),
    ],
)
def test_which_runs_a_cache_serves_unasked(policy, facts, serves):
    actions = {need.name: decide_unasked(policy, facts, need) for need in Need}
    assert actions == {name: KEEP if name in serves.split() else REFUSE for name in actions}


NO_CACHE, EARLIER, LATER = cache(is_whole=False), cache(checked=1), cache(checked=2)
EXPIRED = cache(checked=1, is_expired=True)


@pytest.mark.parametrize(
    ("own", "roots", "need", "on_dnf4", "on_dnf5", "if_pinned"),
    [
        (EARLIER, LATER, "FRESH", None, None, "FRESH"),
        (EARLIER, LATER, "ANY", "ANY", "ANY", "ANY"),
        (EARLIER, LATER, "NOW", "NOW", "NOW", "NOW"),
        (EXPIRED, LATER, "FRESH", "NOW", "NOW", "FRESH"),
        (NO_CACHE, LATER, "FRESH", "NOW", "FRESH", "FRESH"),
        (NO_CACHE, EXPIRED, "ANY", "NOW", "ANY", "ANY"),
        (NO_CACHE, LATER, "CACHE_ONLY", None, "CACHE_ONLY", "CACHE_ONLY"),
        (NO_CACHE, LATER._replace(has_wanted_types=False), "FRESH", "NOW", "NOW", "FRESH"),
        (NO_CACHE, NO_CACHE, "FRESH", None, None, None),
        (LATER, EARLIER, "NOW", None, None, None),
    ],
)
def test_when_a_user_takes_roots_cache(own, roots, need, on_dnf4, on_dnf5, if_pinned):
    cases = (False, False, False), (False, True, False), (True, False, False)
    left = [need_with_roots_copy(own, roots, Need[need], *case) for case in cases]
    assert [each and each.name for each in left] == [on_dnf4, on_dnf5, if_pinned]


def test_roots_own_signed_download_is_taken_only_where_dnf_would_take_it():
    roots = LATER._replace(accepted_under=None)
    cases = (False, False), (False, True), (True, True)
    left = [need_with_roots_copy(NO_CACHE, roots, Need.FRESH, *case, True) for case in cases]
    assert left == [None, Need.FRESH, None]


def test_what_only_a_trusted_server_vouched_for_goes_with_that_trust():
    assert decide_unasked(PLAIN, cache(TRUSTING), Need.CACHE_ONLY) is Action.DISCARD
