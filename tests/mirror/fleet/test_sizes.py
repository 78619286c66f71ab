"""A curated snapshot's repomd.xml states no sizes, and its download is not said to be tiny."""

import pytest

from gitmeta_client.pull import pull
from gitmeta_client.request import Request
from gitmeta_client.source import parse_source
from gitmeta_mirror.history import queries


def test_the_server_and_the_client_give_about_upstreams_size(fleet, tmp_path):
    others = [f"other{number}-1" for number in range(300)]
    fleet.publish("os", "web-1", "vim-1", *others)
    fleet.tag()
    fleet.publish("os", "web-2", "vim-2", *others)
    fleet.pick(packages=["web"])
    channel = fleet.release.channel("os")
    upstreams, curated = (queries.snapshot(channel, at) for at in ("latest~1", "prod"))
    assert (curated.curated, curated.download_bytes) == (True, upstreams.download_bytes)

    source = parse_source(f"{fleet.server.start().source('r/os')}@prod")
    result = pull(Request(tmp_path / "out", tmp_path / "store", (source,)))
    assert result.full_bytes == pytest.approx(upstreams.download_bytes, rel=0.3)
