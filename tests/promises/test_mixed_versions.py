"""Bundles, replicas and pinned clients work between a release and today's code."""

import re

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from tests.mirror.fleet.test_installers import put_installer
from tests.promises import story
from tests.promises.story import CHANNELS, PICKED, PROMOTED, ask, get, holds, play, served, serving
from tests.support import repos
from tests.support.server import run


@pytest.mark.parametrize(
    ("maker", "first_loader", "second_loader"),
    [("old", "new", "new"), ("old", "old", "new"), ("old", "old", "old"), ("new", "old", "old")],
)
def test_a_bundle_loads_and_todays_next_one_continues_it(
    fleet, todays, programs, server, tmp_path, maker, first_loader, second_loader
):
    outer = fleet if maker == "old" else todays
    first, second = outer.folder / "prod.tar", tmp_path / "next.tar"
    outer.copy_to(server).run("tag", "r", "prod", "staging")
    server.run("bundle", "create", "r", "prod", second, "--since", first)
    for loader, bundle, listed in (
        (first_loader, first, PICKED),
        (second_loader, second, PROMOTED),
    ):
        inner = programs[loader](tmp_path / "inner")
        inner.run("bundle", "load", bundle)
        with serving(inner):
            assert served(inner, "prod") == listed
            for name in CHANNELS:
                pointer = get(f"{inner.url}/git/r.git/static/{name}/core/at/prod")
                assert b"packages 1" in pointer.splitlines()
    assert inner.run("hold", "r", "prod").stdout == "kernel*\n"
    inner.run("check")


@pytest.mark.parametrize(
    "stages", ["old:old new:old new:new", "old:new old:new", "new:old new:old"]
)
def test_a_replica_follows(released, stored, todays, programs, tmp_path, stages):
    """Each stage is PRIMARY:REPLICA. The first primary's version also made its data."""
    (stored if stages.startswith("old") else todays).copy_to(programs["new"](tmp_path / "primary"))
    moves, questions = ["tag r/base qa latest"], ["/r/channels/base/tags/qa/moves"]
    if released.has_fleet:
        moves += ["tag r staging latest", "tag r/base prod latest"]
        questions += ["/r/tags/staging", "/r/tags/prod", "/r/tags/prod/moves", "/s/tags/prod"]
    for day, stage in enumerate(stages.split(), 3):
        primary, replica = (
            programs[version](tmp_path / role)
            for version, role in zip(stage.split(":"), ("primary", "replica"), strict=True)
        )
        if day > 3:
            play(primary, f"day {day}", *moves)
        replica.configure(f'[server]\nprimary = "{primary.url}"\n')
        with serving(primary):
            replica.run("sync")
            expected = [ask(primary, question) for question in questions]
        with serving(replica):
            for question, answer in zip(questions, expected, strict=True):
                found = ask(replica, question)
                if stage == "new:old" and "/channels/" in question:  # it lists the echoes too
                    found["items"] = found["items"][: len(answer["items"])]
                old, new = (answer, found) if stage.startswith("old") else (found, answer)
                assert holds(new, old), f"{stage} {question}\nprimary {answer}\nreplica {found}"
            assert f"bash-{day if day > 3 else 2}-1" in story.primary(replica, "r/base", "qa")
    # A replica asks upstream for a lock's RPMs, and upstream has deleted them.
    report = replica.run("check", check=False)
    assert re.findall(r"^(?:error: (?!.* lock-)|Traceback).*", report.stderr, re.MULTILINE) == []


@pytest.mark.parametrize("server_version", ["old", "new"])
def test_a_machine_that_a_released_client_pinned_stays_so(
    fleet, released, programs, upstream, tmp_path, server_version
):
    server, dnf = programs[server_version](tmp_path / "data"), DnfRoot(tmp_path / "dnf")

    def publish(name, version):
        repos.write_repo(upstream.folder / name, repos.metadata({name: version}), version)
        dnf.add_repo(f"{name}-repo", baseurl=f"{upstream.url}/{name}")

    def seen(*args):
        result = dnf.run(*args, "repoquery", "--qf=%{name}-%{version}")
        return result.stdout.split()[-2:], "third-repo is not on the server" in result.stderr

    publish("os", 1)
    publish("third", 1)
    server.run("sync", "r/os", "--from", f"{upstream.url}/os")
    server.run("tag", "r", "prod", "latest")
    dnf.set_plugin(server=server.url, pin="prod", gitmeta_trust=1)
    released.install(dnf)
    with serving(server):
        assert seen() == (["os-1", "third-1"], True)
    dnf = DnfRoot(dnf.folder)
    dnf.set_plugin(server=server.url, pin="prod", gitmeta_trust=1)
    assert seen("-C") == (["os-1", "third-1"], True)
    publish("os", 2)
    with serving(server):
        assert seen("--refresh") == (["os-1", "third-1"], True)


def test_released_pinned_clients_follow_todays_moves(released, stored, server, make_site, tmp_path):
    mirror, dnf = make_site(tmp_path / "upstream"), DnfRoot(tmp_path / "dnf")
    released.install(dnf)
    pins = "base@prod", "apps@prod", "base@qa"
    for pin in pins:
        baseurl, source = f"{mirror.url}/{pin.partition('@')[0]}", server.source(f"r/{pin}")
        dnf.add_repo(pin.replace("@", "-"), baseurl=baseurl, gitmeta=source, gitmeta_trust=1)

    def days():
        """The day that each pin is at, on which dnf and both transports of the client agree."""
        query = "repoquery", "--refresh", "--qf=%{repoid} %{version}", "bash", "editor"
        result = dnf.run(*query, gitmeta=True)
        assert mirror.take_log() == []
        by_repo = dict(map(str.split, result.stdout.splitlines()))
        found = [int(by_repo[pin.replace("@", "-")]) for pin in pins]
        for pin, day in zip(pins, found, strict=True):
            for transport in ("static", "git"):
                out, source = tmp_path / transport / pin, server.source(f"r/{pin}")
                run(released.client, "pull", source, out, f"--transport={transport}")
                assert re.search(
                    rf"(bash|editor)-{day}-1", repos.read_repo(out)["primary"].decode()
                )
        return found

    old = stored.copy_to(released.server(server.data))
    old.url = server.url
    with serving(old):
        assert days() == [1, 1, 2]
    play(server.start("--workers=1"), "day 4", "tag r prod latest")
    assert days() == [4, 4, 2]
    play(server, "day 5", "tag r/base prod latest", "tag r/base qa latest")
    assert days() == [5, 4, 5]


def test_released_clients_and_replicas_do_not_notice_installer_files(
    released, programs, server, upstream, tmp_path
):
    dnf, replica = DnfRoot(tmp_path / "dnf"), programs["old"](tmp_path / "replica")
    released.install(dnf)
    dnf.add_repo(
        "os-repo", baseurl=upstream.url, gitmeta=server.start("--workers=1").source("r/os")
    )
    for version in (1, 2):
        repos.write_repo(upstream.folder, repos.metadata({"bash": version}), version)
        put_installer(upstream.folder, b"image %d" % version)
        server.run("sync", "r/os", "--from", upstream.folder)
        listed = dnf.run("repoquery", "--refresh", "--qf=%{version}", gitmeta=True)
        assert listed.stdout.split()[-1] == str(version)
        assert not [name for name in upstream.take_log() if "primary" in name]
    replica.configure(f'[server]\nprimary = "{server.url}"\n')
    replica.run("sync")
    replica.run("check")
    heads = (
        (each.data / "releases/r/static/os/core/head").read_text() for each in (server, replica)
    )
    assert len({re.search("commit .*", head)[0] for head in heads}) == 1
