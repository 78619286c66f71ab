from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from gitmeta_format.errors import Missing
from gitmeta_format.names import parse_channel
from gitmeta_mirror.history import queries
from gitmeta_mirror.store.status import read_status, update_status
from gitmeta_mirror.sync import sync
from tests.support.repos import package
from tests.support.timeline import Timeline


def samples(text):
    return {
        (sample.name.removeprefix("gitmeta_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_channels_that_work_fail_and_never_started(tmp_path, upstream):
    timeline = Timeline(tmp_path / "data", upstream.folder, source=upstream.url)
    table = f'baseurl = "{upstream.url}/absent"\n'
    timeline.configure(f'[channels."r/failing"]\n{table}[channels."new/c"]\n{table}')
    for version in "12":
        timeline.add([package("a", version)])
    with pytest.raises(Missing):
        sync(timeline.data, parse_channel("r/failing"))
    status, client = read_status(timeline.channel), timeline.client()
    found = samples(client.get("/metrics").text)
    assert found["last_success_timestamp_seconds", "c", "r"] == status.checked
    assert found["sync_duration_seconds", "c", "r"] == status.seconds > 0
    assert found["upstream_bytes_total", "c", "r"] == status.downloaded_bytes > 0
    assert found["delta_bytes", "c", "r"] == queries.snapshot(timeline.channel).delta_bytes
    assert (found["snapshots", "c", "r"], found["sync_failing", "c", "r"]) == (2, 0)
    assert found["sync_failing", "failing", "r"] == 1
    assert found["last_success_timestamp_seconds", "c", "new"] == 0
    assert client.get("/healthz").json == {"status": "ok"}

    update_status(timeline.channel, checked=status.checked - 300_000)
    assert samples(client.get("/metrics").text)["lag_seconds", "c", "r"] >= 300_000
    assert client.get("/api/v1/releases/r/channels/c").json["state"] == "stale"


def test_all_workers_count_together(server, tmp_path):
    Timeline(server.data, tmp_path / "upstream").add([package("a")])
    server.start("--workers=3")
    paths = ["api/v1/releases", "api/v1/releases/x", "git/r.git/info/refs?service=git-upload-pack"]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(requests.get, [f"{server.url}/{path}" for path in paths] * 20))
    sizes = [len(reply.content) for reply in replies]
    for _ in range(6):
        found = samples(requests.get(f"{server.url}/metrics").text)
        for labels in (("api", "2xx"), ("api", "4xx"), ("git", "2xx")):
            assert found["http_requests_total", *labels] == 20
        assert found["http_response_bytes_total", "git"] == sum(sizes[2::3])
        assert found["http_response_bytes_total", "api"] == sum(sizes) - sum(sizes[2::3])
