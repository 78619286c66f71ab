"""What the released commit stored opens whole, and old and new programs work with each other."""

import json
import sys
import urllib.request

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from tests.dnf.conftest import World, repodata  # noqa: F401
from tests.support import repos
from tests.support.server import run

CLIENT = sys.executable, "-m", "gitmeta_client"


def get(url):
    with urllib.request.urlopen(url, timeout=60) as reply:
        return reply.read()


def test_a_released_data_folder_opens_and_goes_on(released, server, upstream, repodata, tmp_path):  # noqa: F811
    old, world = released.server(server.data), World(server, upstream, None, repodata)
    old.configure(f'[channels."r/c"]\nbaseurl = "{upstream.url}"\nkeep_packages = true\n')
    world.publish(1, synced=False)
    old.run("sync", "--date", "2026-01-01")
    old.run("tag", "r/c", "prod", "latest", "-m", "approved")
    old.run("packages", "fetch", "r/c", "--at", "prod")
    world.publish(2, synced=False)
    old.run("sync", "--date", "2026-01-02")
    old.run("publish", tmp_path / "site")
    questions = [("log", "r/c"), ("diff", "r/c"), ("tag", "r/c"), ("tag", "r/c", "prod", "--moves")]
    answers = [json.loads(old.run(*question, "--json").stdout) for question in questions]
    refs = run("git", "-C", server.git_dir(), "show-ref").stdout.splitlines()
    run(*CLIENT, "pull", f"file://{tmp_path}/site/git/r.git#c", tmp_path / "out")

    for question, answer in zip(questions, answers, strict=True):
        assert holds(json.loads(server.run(*question, "--json").stdout), answer)
    assert "2 snapshots verified" in server.run("check").stdout
    assert "removed 0 packages" in server.run("packages", "prune").stdout
    assert set(refs) <= set(run("git", "-C", server.git_dir(), "show-ref").stdout.splitlines())
    rpm = "hello-1-1.noarch.rpm"
    assert get(f"{server.start().url}/repos/r/c/prod/{rpm}") == (repodata[1] / rpm).read_bytes()

    repos.write_repo(upstream.folder, repos.on_day(0), timestamp=3000)
    server.run("sync")
    server.run("tag", "r/c", "prod", "latest")
    assert len(server.run("tag", "r/c", "prod", "--moves").stdout.splitlines()) == 2
    server.run("publish", tmp_path / "site")
    run(*CLIENT, "pull", f"file://{tmp_path}/site/git/r.git#c@prod", tmp_path / "out")
    assert repos.read_repo(tmp_path / "out") == repos.on_day(0)


def holds(new, old):
    """Whether JSON of today says all that the released one said. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("transport", ["static", "git"])
@pytest.mark.parametrize("server_is", ["released", "today's"])
def test_an_upgrade_costs_a_delta_and_a_downgrade_at_most_a_clone(
    released, server, server_is, transport
):
    """The released client does not see shards that are stored as zstd, and fetches them again."""
    totals = []
    serving = released.server(server.data) if server_is == "released" else server
    upstream, out = server.data.with_name("upstream"), server.data.with_name("out")
    try:
        serving.start("--workers=1")
        for day, client in enumerate([(released.client,), CLIENT, (released.client,)]):
            files = repos.on_day(day, 1000)
            serving.run("sync", "r/c", "--from", repos.write_repo(upstream, files, day + 1))
            run(*client, "pull", serving.source(), out, f"--transport={transport}")
            assert repos.read_repo(out) == files
            totals.append(json.loads((out / ".gitmeta/state.json").read_text())["fetched_bytes"])
        clone, upgraded, downgraded = totals
        assert upgraded - clone < clone / 10
        assert downgraded - upgraded < clone * 1.1
    finally:
        serving.stop()


@pytest.mark.parametrize("pin", ["", "@prod"])
def test_a_released_dnf_cache_loads_and_updates(released, server, upstream, repodata, key, pin):  # noqa: F811
    folder = server.data.with_name("dnf")
    world = World(server.start("--workers=1"), upstream, DnfRoot(folder), repodata)
    world.key = key
    world.add_repo(gitmeta=world.source + pin, repo_gpgcheck=1, gpgkey=f"file://{key.public}")
    released.install(world.dnf)
    world.publish(1)
    server.run("tag", world.name, "prod", "latest")
    world.run("makecache")

    world.dnf = DnfRoot(folder)
    assert "hello-0:1" in world.run("-C", "repoquery").stdout
    world.publish(2)
    server.run("tag", world.name, "prod", "latest")
    result = world.run("install", "--refresh", "hello")
    assert (world.installed(), world.metadata_requests()) == ("2", [])
    assert "gitmeta" not in result.stderr
