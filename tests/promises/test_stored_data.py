"""What a release stored opens whole, and old and new programs work with each other."""

import json
import os
import re
import shutil
import sys
import time

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_client.cache.state import read_state
from tests.dnf.conftest import World, repodata  # noqa: F401
from tests.promises import story
from tests.promises.story import (
    ALL_OF_DAY,
    PICKED,
    PROMOTED,
    ask,
    get,
    holds,
    play,
    served,
    serving,
)
from tests.support import repos
from tests.support.server import Server, run

CLIENT = sys.executable, "-m", "gitmeta_client"
# A question is a command, or a route under /api/v1/releases.
CHANNEL_QUESTIONS = [
    "tag r/base --json",
    "tag r/base prod --moves --json",
    "tag r/base gone --moves --json",
    "/r/channels/base/tags",
    "/r/channels/base/tags/qa/moves",
    "/r/channels/apps/snapshots",
    "/r/channels/apps/snapshots/prod",
    "/r/channels/apps/diff?from=prod",
]
FLEET_QUESTIONS = [
    "tag r --json",
    "tag r prod --moves --json",
    "tag r trial --moves --json",
    "tag s prod --json",
    "tag s prod --moves --json",
    "hold r prod",
    "/r/tags",
    *(f"/r/tags/prod{part}" for part in ("", "/moves", "/holds", "/picks", "/missing")),
    *(f"/r/diff?from=prod~{back}&to=prod" for back in (1, 2, 3)),
    "/s/channels/renamed/tags/prod/moves",
    "/s/diff?from=prod~1&to=prod",
]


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


@pytest.mark.parametrize("transport", ["static", "git"])
@pytest.mark.parametrize("server_is", ["released", "today's"])
def test_an_upgrade_costs_a_delta_and_a_downgrade_at_most_a_clone(
    released, server, server_is, transport
):
    """The first release's client does not see shards stored as zstd, and fetches them again."""
    totals = []
    host = released.server(server.data) if server_is == "released" else server
    upstream, out = server.data.with_name("upstream"), server.data.with_name("out")
    try:
        host.start("--workers=1")
        for day, client in enumerate([(released.client,), CLIENT, (released.client,)]):
            files = repos.on_day(day, 1000)
            host.run("sync", "r/c", "--from", repos.write_repo(upstream, files, day + 1))
            run(*client, "pull", host.source(), out, f"--transport={transport}")
            assert repos.read_repo(out) == files
            totals.append(json.loads((out / ".gitmeta/state.json").read_text())["fetched_bytes"])
        clone, upgraded, downgraded = totals
        assert upgraded - clone < clone / 10
        assert downgraded - upgraded < clone * 1.1
    finally:
        host.stop()


def test_what_a_release_learned_of_exact_bytes_is_kept(released, server, upstream, tmp_path):
    if not released.has_fleet:
        pytest.skip("the first release made no exact bytes")
    server.start("--workers=1").run("sync", "r/c", "--from", _published(upstream, 0))
    pull = "pull", server.source(), tmp_path / "out", "--exact", f"--baseurl={upstream.url}"
    run(released.client, *pull)
    store = tmp_path / "out/.gitmeta"
    learned, state = json.loads((store / "exact.json").read_text()), read_state(store)
    assert state.recipes == learned["types"] != {}
    assert (state.fetched_bytes, state.full_bytes) == (
        learned["fetched_bytes"],
        learned["made_bytes"],
    )
    server.run("sync", "r/c", "--from", _published(upstream, 1))
    assert "downloaded" not in run(*CLIENT, *pull).stdout
    assert repos.read_repo(tmp_path / "out") == repos.on_day(1)
    assert read_state(store).full_bytes > state.full_bytes


def _published(upstream, day):
    return repos.write_repo(upstream.folder, repos.on_day(day), day + 1)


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


def test_tags_and_history_answer_as_they_did(released, stored, server):
    questions = CHANNEL_QUESTIONS + (FLEET_QUESTIONS if released.has_fleet else [])
    with serving(stored.copy_to(released.server(server.data.with_name("old")))) as old:
        answers = {question: ask(old, question) for question in questions}
    stored.copy_to(server).start("--workers=1")
    for _ in ("as stored", "as derived again"):
        for question, answer in answers.items():
            found = ask(server, question)
            if question in ("tag r --json", "/r/tags"):  # these may list channels' tags too
                names = [tag["name"] for tag in answer["items"]]
                found["items"] = [tag for tag in found["items"] if tag["name"] in names]
            if question.endswith("/snapshots/prod") and answer.get("curated"):
                assert answer["download_bytes"] in (0, found["download_bytes"])  # 0 was wrong
                answer["download_bytes"] = found["download_bytes"]
            assert holds(found, answer), f"{question}\nwas {answer}\nis {found}"
        server.run("check")


def test_a_promotion_keeps_the_released_hold_and_pick(fleet, server):
    fleet.copy_to(server).start("--workers=1")
    assert served(server, "prod") == PICKED
    server.run("tag", "r", "prod", "staging")
    assert served(server, "prod") == PROMOTED
    server.run("tag", "r", "prod", "prod~1")
    assert served(server, "prod") == PICKED
    play(server, "day 4", "tag r prod latest", "check")
    assert served(server, "prod") == "bash-4 editor-4 kernel-1 ssl-4 web-4"
    assert ask(server, "/r/tags/prod/picks")["items"] == []


@pytest.mark.parametrize(("back", "day"), [(1, 1), (2, 2), (3, 1)])
def test_a_rollback_reaches_the_places_that_the_release_recorded(fleet, server, back, day):
    fleet.copy_to(server).start("--workers=1").run("tag", "r", "prod", f"prod~{back}")
    assert served(server, "prod") == ALL_OF_DAY.format(day)
    assert server.run("hold", "r", "prod").stdout == "kernel*\n"


def test_a_tag_goes_on_after_a_rename_and_a_retirement(fleet, server):
    play(fleet.copy_to(server), "day 4", "sync s/renamed --from {folder}/upstream/base")
    server.start("--workers=1")
    for selector, day in (("prod~1", 2), ("latest", 4)):
        server.run("tag", "s", "prod", selector)
        assert set(ask(server, "/s/tags/prod")["snapshots"]) == {"renamed", "stays"}
        for name in ("s/renamed", "s/first"):
            assert f"bash-{day}-1" in story.primary(server, name, "prod")
    server.run("check")


def test_upkeep_keeps_the_released_refs_and_the_tagged_rpms(fleet, server):
    def refs():
        listings = ((name, run("git", "-C", server.git_dir(name), "show-ref")) for name in "rs")
        return {(name, x[41:]): x[:40] for name, out in listings for x in out.stdout.splitlines()}

    fleet.copy_to(server)
    before = refs()
    server.run("check")
    assert "r: removed 0 packages" in server.run("packages", "prune").stdout
    assert before.items() <= refs().items()

    play(server, "day 4", "tag r staging latest", "tag r/base qa latest")
    story.configure(server, 'keep_packages_for = "1s"')
    time.sleep(1.1)
    assert "removed 0 " not in server.run("packages", "prune", "r").stdout
    server.run("check")
    assert before.keys() <= refs().keys()
    server.start("--workers=1")
    lock = re.search(r"lock-\w+", fleet.printed[story.LOCK])[0]
    assert (served(server, "prod"), served(server, lock)) == (PICKED, ALL_OF_DAY.format(2))


def test_the_released_backup_command_saves_todays_tags(released, todays, server, tmp_path):
    manual = (released.folder / "docs/scaling.md").read_text()
    backup, restore = (
        script.replace("epel-9", "r").replace("/backup", str(tmp_path)).replace("gitmeta check", "")
        for script in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
        if "/backup/" in script
    )
    original = todays.copy_to(Server(tmp_path / "original"))
    for script, folder in ((backup, original.data), (restore, server.data)):
        run("sh", "-ec", script, env=os.environ | {"GITMETA_DATA": str(folder)})
    shutil.copytree(original.data / "releases/r/packages", server.data / "releases/r/packages")
    story.configure(server)
    server.run("check")
    questions = ["tag r/base qa --json", "tag r/base qa --moves --json"]
    questions += ["tag r --json", "tag r prod --moves --json"] if released.has_fleet else []
    for question in questions:
        assert ask(server, question) == ask(original, question)


@pytest.mark.usefixtures("fleet")
def test_a_released_tree_goes_on_with_a_delta(released, server, upstream, tmp_path):
    dnf = DnfRoot(tmp_path / "dnf")
    dnf.add_repo("os", baseurl=f"{upstream.url}/9/os")
    for day, host in enumerate([released.server(server.data)] * 2 + [server]):
        repos.write_repo(upstream.folder / "9/os", repos.on_day(day, 1000), day + 1)
        host.run("tree", upstream.folder)
        if day == 0:
            dnf.run("makecache")
    upstream.take_log()
    assert "pkg0001-0:2" in dnf.run("repoquery", "--refresh", "pkg0001", gitmeta=True).stdout
    assert [name for name in upstream.take_log() if name.endswith(".gz")] == []
    assert len(ask(server, "log 9/os --json")["items"]) == 3
