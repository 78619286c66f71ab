"""Whatever the shards, the changes rebuild the new records, and add only those that are new."""

import collections
import hashlib
import random

import pytest

from gitmeta_client.solv.changes import Shards, compare
from gitmeta_client.solv.seals import Unpatchable
from gitmeta_format.limits import MIB
from gitmeta_format.outline import outline


def record(number):
    return b"<package >%s</package>" % (b"%d" % number * (number % 3 + 1))


def shards_of(numbers, cut_before, between=b"\n"):
    pieces = [b"<metadata>"]
    for position, number in enumerate(numbers):
        pieces += [b""] * (position == 0 or number in cut_before)
        pieces[-1] += record(number) + between
    pieces[-1] += b"</metadata>"
    by_id = {hashlib.sha1(piece).hexdigest(): piece for piece in pieces}
    ids = [hashlib.sha1(piece).hexdigest() for piece in pieces]
    return Shards([(id, outline("primary", by_id[id])) for id in ids], by_id.get)


def test_random_edits():
    pick = random.Random(0)
    for _ in range(1500):
        old = [pick.randrange(25) for _ in range(pick.randint(1, 30))]  # with duplicates
        new = list(old)
        for _ in range(pick.randrange(4)):
            at, length = pick.randrange(len(new)), pick.randrange(4)
            new[at : at + length] = pick.choice(([], new[:length], [pick.randrange(40)]))
            new = new or [0]
        cuts = pick.sample(range(40), pick.choice((0, 4, 15)))
        changes = compare("primary", shards_of(old, cuts), shards_of(new, cuts), MIB)
        known = [*map(record, old), *changes.added]
        assert [known[number] for number in changes.order] == list(map(record, new))
        assert sorted([*changes.order, *changes.removed]) == list(range(len(known)))
        assert len(changes.added) == sum(
            (collections.Counter(new) - collections.Counter(old)).values()
        )


@pytest.mark.parametrize("after", range(5))
def test_a_comment_is_noticed_after_any_record_of_a_shard(after):
    old = shards_of(range(5), ())
    head, body = (old.read(id) for id, _ in old.outlines)
    edited = body.replace(record(after) + b"\n", record(after) + b"\n<!-- -->")
    by_id = {"head": head, "body": edited}
    new = Shards([(id, outline("primary", by_id[id])) for id in ("head", "body")], by_id.get)
    with pytest.raises(Unpatchable, match="something unusual"):
        compare("primary", old, new, MIB)
