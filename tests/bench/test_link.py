import socket
import threading
from contextlib import contextmanager

import pytest
import requests

from gitmeta_bench.link import Link, Shape, Traffic, _Direction
from gitmeta_bench.servers import file_server, serving
from gitmeta_bench.tools import ToolError

from .helpers import noise


@contextmanager
def replying(reply):
    """A link to a server that reads one connection to its end, and then sends `reply`."""
    heard = []
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def answer():
            with listener.accept()[0] as peer:
                heard.append(peer.makefile("rb").read())
                peer.sendall(reply)

        threading.Thread(target=answer, daemon=True).start()
        with Link(listener.getsockname()[1]) as link:
            yield link, heard


def exchange(link, message):
    with socket.create_connection(("127.0.0.1", int(link.url.rpartition(":")[2]))) as peer:
        peer.sendall(message)
        peer.shutdown(socket.SHUT_WR)
        return peer.makefile("rb").read()


@pytest.mark.parametrize("shape", [Shape(), Shape(200, 2)])
def test_counts_a_transfer_of_known_size_in_both_directions(shape):
    question, reply = noise(70_001), noise(1_234_567)
    with replying(reply) as (link, heard):
        link.shape = shape
        assert exchange(link, question) == reply
        assert heard == [question]
        assert link.take() == Traffic(sent=70_001, received=1_234_567)
        assert link.take() == Traffic()


def test_counts_each_request_once_however_the_stream_is_cut():
    with replying(b"") as (link, _):
        link.shape = Shape(0.008)  # eleven bytes a read
        exchange(link, b"GET /first HTTP/1.1\r\n\r\nPOST /second?x=1 HTTP/1.1\r\n\r\nbody")
        assert link.take().paths == ("/first", "/second?x=1")


def test_bytes_queue_for_the_rate_and_then_travel_half_a_round_trip():
    way, shape = _Direction(), Shape(mbit=8, rtt_ms=100)
    assert way.arrival(1_000_000, 10, shape) == pytest.approx(11.05)
    assert way.arrival(500_000, 10.2, shape) == pytest.approx(11.55)
    assert way.arrival(1_000, 20, shape) == pytest.approx(20.051)


def test_the_file_server_answers_as_a_mirror_does(tmp_path):
    (tmp_path / "file").write_bytes(b"0123456789")
    with file_server(tmp_path) as server, requests.Session() as session:
        session.trust_env = False

        def get(**headers):
            return session.get(f"{server.url}/file", headers=headers)

        assert get().content == b"0123456789"
        assert get(**{"If-None-Match": get().headers["ETag"]}).status_code == 304
        assert get(Range="bytes=7-").content == b"789"
        assert get(Range="bytes=20-30").status_code == 416
        several = get(Range="bytes=0-1,8-99").content
        assert b"bytes 0-1/10\r\n\r\n01\r\n" in several
        assert b"bytes 8-9/10\r\n\r\n89\r\n" in several
        assert session.get(f"{server.url}/absent").status_code == 404


def test_a_server_that_does_not_start_is_reported_with_its_output():
    command = ["sh", "-c", "echo no such folder; exit 1"]
    with pytest.raises(ToolError, match="start:\nno such folder"), serving(lambda _: command):
        pass
