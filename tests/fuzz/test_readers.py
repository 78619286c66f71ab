"""What `make fuzz` has found, and seeded damage to the inputs that it starts from."""

import random

import pytest

from gitmeta_client.cache.pack import unpack
from gitmeta_client.solv.layout import read_cache
from gitmeta_client.solv.seals import Unpatchable
from tests.fuzz import readers


def test_an_empty_cache_is_left_to_dnf(tmp_path):
    (tmp_path / "r.solv").touch()
    with (tmp_path / "r.solv").open("rb") as file, pytest.raises(Unpatchable, match="empty"):
        read_cache(file.fileno())


def test_the_pack_that_the_fuzzer_starts_from_is_good():
    objects = readers.Objects()
    unpack(readers.GOOD_INPUTS[readers.pack](), objects, 1 << 20)
    contents = {content for _, content in objects.held.values()}
    assert contents == {readers.BASE, b"blob", b"bl", b"new" + readers.BASE[16:21]}


@pytest.mark.parametrize("reader", readers.GOOD_INPUTS, ids=lambda reader: reader.__name__)
def test_damage_raises_no_error_but_gitmetas_own(reader):
    pick, inputs = random.Random(0), readers.GOOD_INPUTS[reader]()
    for _ in range(300):
        data = bytearray(pick.choice(inputs))
        at = pick.randrange(len(data))
        data[at : at + pick.choice([0, 1, 1, 9, len(data)])] = pick.randbytes(pick.randrange(3))
        reader(bytes(data))
