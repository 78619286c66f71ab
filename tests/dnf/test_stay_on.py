"""After one run with the switch, no ordinary use of dnf downloads the metadata again."""

import os

from tests.support.repos import metalink


def expire(world):
    for primary in world.dnf.cachedir.glob("main-repo-*/repodata/*primary*"):
        os.utime(primary, (1, 1))


def test_plain_runs_the_timer_and_programs_without_plugins_download_nothing(world):
    world.publish(1)
    world.add_repo()
    world.dnf.set_plugin(clone_below=0, allways=1)
    assert "line 4: allways: unknown setting" in world.run("makecache").stderr
    assert world.metadata_requests()  # dnf's own first download
    world.publish(2)
    assert "gitmeta: main-repo: fetched" in world.run("makecache", gitmeta=False).stdout
    expire(world)
    world.run("makecache", "--timer", gitmeta=False)
    assert world.mirror.take_log() == ["repomd.xml", "repomd.xml"]
    assert "hello-0:2" in world.run("--noplugins", "repoquery", gitmeta=False).stdout
    assert world.mirror.take_log() == []
    world.run("--disableplugin=gitmeta", "makecache", gitmeta=False)
    assert world.metadata_requests()


def test_a_miss_keeps_the_old_metadata_where_that_is_chosen(world):
    world.publish(1)
    world.add_repo()
    world.dnf.set_plugin(on_miss="keep")
    world.run("makecache")
    world.publish(2, synced=False)
    result = world.run("--refresh", "repoquery")
    assert "hello-0:1" in result.stdout and "outdated metadata" in result.stderr
    world.sync()
    assert "hello-0:2" in world.run("repoquery").stdout
    assert world.metadata_requests() == []


def test_upstream_is_asked_as_dnf_asks_it(world, make_site):
    lists = make_site()
    world.publish(1)
    (lists.folder / "metalink").write_bytes(metalink([world.mirror.url], world.repomd))
    (world.dnf.folder / "vars.d").mkdir()
    (world.dnf.folder / "vars.d/empty").write_text("\n")
    source = world.source.replace("-42", "${empty:+x}$empty${none:--}$releasever")
    options = {"metalink": f"{lists.url}/metalink", "countme": 1, "user_agent": "tester/1"}
    world.add_repo(baseurl=None, gitmeta=source, **options)
    world.run("--noplugins", "makecache", gitmeta=False)
    (cookie,) = world.dnf.root.rglob("countme")
    cookie.write_text("0 0 345600 1")  # dnf's own record: the next request is the week's
    world.run("clean", "all")
    del lists.log[:], world.mirror.log[:]
    for _ in range(2):
        world.run("makecache")
    assert [request.target for request in lists.log] == ["/metalink?countme=1", "/metalink"]
    assert {request.headers["User-Agent"] for request in lists.log} == {"tester/1"}
    assert world.metadata_requests() == []
