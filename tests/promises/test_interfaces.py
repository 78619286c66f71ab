"""Every released flag, route, setting and public Python name still works."""

import json
import re
import sys
from pathlib import Path

from tests.support import repos
from tests.support.server import run

INTERFACE = Path(__file__).with_name("interface.py")
PROGRAM = """
import sys
from pathlib import Path

from gitmeta_client.keys import Keys
from gitmeta_client.network import Network
from gitmeta_client.pull import pull
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import parse_source
from gitmeta_format.limits import Limits
from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import open_data
from gitmeta_mirror.export import export
from gitmeta_mirror.selectors import resolve
from gitmeta_mirror.sync import SyncOptions, sync
from gitmeta_service.app import create_app

folder, upstream, source, key = Path(sys.argv[1]), *sys.argv[2:]
data, name = open_data(folder / "data"), parse_channel("r/c")
outcome = sync(data, name, SyncOptions(upstream, progress=lambda what, done, total: None))
snapshot = resolve(data.channel(name), outcome.snapshot.id[:8])
export(data.channels()[0], snapshot, folder / "exported")
request = Request(
    folder / "pulled", folder / "store", (parse_source(source),), None,
    UpstreamConfig((upstream,), network=Network(timeout=20)), keys=Keys((key,)), limits=Limits(),
)
down = {}
changed, pulled, fetched_bytes, full_bytes, server_checked = pull(request, down)
assert (outcome.state, changed, pulled, request.terms.trust) == ("new", True, snapshot.id, False)
assert create_app(data).test_client().get("/healthz").status_code == 200
"""
SETTINGS = """
from gitmeta_mirror.settings import Settings
for name, table in Settings.model_json_schema()["$defs"].items():
    print(*(f"{name}.{key}" for key in table.get("properties", ())))
"""


def test_flags_routes_and_signatures(released):
    manual = released.folder / "docs/architecture.md"
    old, new = (
        set(json.loads(run(python, "-P", INTERFACE, manual).stdout))
        for python in (released.python, sys.executable)
    )
    assert len(old) > 400
    assert {use for use in old - new if " needs " not in use} == set()
    assert {use for use in new - old if " needs " in use} == set()


def test_the_clients_flags(released):
    for command in ("pull", "status"):
        old, new = (
            set(re.findall(r"--[a-z-]+", run(*client, command, "--help").stdout))
            for client in ([released.client], [sys.executable, "-m", "gitmeta_client"])
        )
        assert {"--help"} < old <= new


def test_the_servers_settings(released):
    old, new = (
        set(run(p, "-c", SETTINGS).stdout.split()) for p in (released.python, sys.executable)
    )
    assert {"ChannelSettings.baseurl"} < old <= new


def test_a_program_written_for_the_release_runs(server, upstream, key, tmp_path):
    key.sign(repos.write_repo(upstream.folder, repos.on_day(0)))
    source = server.start("--workers=1").source()
    run(sys.executable, "-c", PROGRAM, tmp_path, upstream.url, source, key.public)
    for folder in ("exported", "pulled"):
        assert repos.read_repo(tmp_path / folder) == repos.on_day(0)
