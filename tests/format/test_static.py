import pytest

from gitmeta_format.errors import BadData, NewerFormat
from gitmeta_format.static import Base, Pointer, parse_pointer, render_pointer, route, spans_into

POINTER = Pointer("a" * 40, 7, "b" * 64, 5, 2, Base(4, ("c" * 16,)), ("d" * 16,), True, "m-1")


def test_every_route_uses_only_deltas_that_the_server_makes():
    for start in range(1, 200):
        for end in range(start, 200):
            at = start
            for span in route(start, end):
                at += span
                assert span in spans_into(at)
            assert at == end


def test_thirty_snapshots_behind_is_at_most_ten_requests_with_the_head():
    assert max(len(route(start, start + 30)) for start in range(1, 300)) + 1 <= 10


def test_the_way_back_is_short():
    assert (route(9, 7), route(100, 7)) == ([-1, -1], None)


def test_a_pointer_survives_a_line_from_a_later_release():
    assert parse_pointer(render_pointer(POINTER).replace(b"end\n", b"new 1\nend\n")) == POINTER


def test_a_half_copied_pointer_is_refused():
    raw = render_pointer(POINTER)
    for length in range(len(raw) - 1):
        with pytest.raises(BadData):
            parse_pointer(raw[:length])


def test_a_pointer_cannot_name_a_path():
    with pytest.raises(BadData, match="malformed 'base'"):
        parse_pointer(render_pointer(POINTER).replace(b"c" * 16, b"../../x"))


def test_a_newer_format_says_so():
    with pytest.raises(NewerFormat, match="upgrade gitmeta"):
        parse_pointer(b"gitmeta 2\nanything")
