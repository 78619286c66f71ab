"""A pin holds or fails, however dnf is told of it, and shows no secret."""

from pathlib import Path

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from tests.dnf.conftest import World
from tests.support.repos import read_repo
from tests.support.server import Server
from tests.support.web import Site

RPM = "hello-1-1.noarch.rpm"
REPOSYNC = Path(__file__).resolve().parents[2] / "build/reposync"  # from `make test-packages`
BREAK_DNF = """
import dnf
del dnf.repo.Repo._metadata_expire_in
"""


@pytest.fixture(scope="module")
def keeper(tmp_path_factory, repodata):
    """A server whose private r/c has prod and staging at hello-1, whose RPM only it still has."""
    folder = tmp_path_factory.mktemp("keeper")
    mirror, server = Site(folder / "mirror"), Server(folder / "data")
    channel = f'[channels."r/c"]\nbaseurl = "{mirror.url}"\nkeep_packages = true\n'
    server.configure(f'{channel}[releases.r]\ntokens = "s3cret"\n')
    world = World(server, mirror, None, repodata)
    world.publish(1, synced=False)
    server.run("sync")
    for tag in ("prod", "staging"):
        server.run("tag", "r/c", tag, "latest")
    server.run("packages", "fetch", "r/c", "--at", "prod")
    world.publish(2, synced=False)
    server.run("sync")
    yield server.start("--workers=1"), mirror
    server.stop()
    mirror.close()


@pytest.fixture
def pinned(keeper, repodata, tmp_path):
    world = World(*keeper, DnfRoot(tmp_path / "dnf"), repodata)
    world.name = "r/c"
    world.url = world.source.replace("://", "://me:s3cret@")
    world.add_repo(gitmeta=f"{world.url}@prod", gitmeta_trust=1)
    world.mirror.take_log()
    return world


def plain(world, *args, **options):
    return world.run(*args, gitmeta=False, **options)


def test_a_mistyped_pin_fails(pinned):
    pinned.add_repo(gitmeta=f"{pinned.url} @prod", gitmeta_trust=1)
    result = plain(pinned, "repoquery", check=False)
    assert (result.returncode, "is pinned" in result.stderr) == (1, True)
    assert pinned.mirror.take_log() == []


def test_a_pin_in_a_section_with_a_variable_holds(pinned):
    file = pinned.dnf.reposdir / "main-repo.repo"
    file.write_text(file.read_text().replace("[main-repo]", "[main-$releasever]"))
    assert "hello-0:1" in plain(pinned, "repoquery").stdout


def test_a_pin_by_setopt_holds_over_a_fresh_cache(pinned):
    pinned.add_repo(gitmeta=None)
    assert "hello-0:2" in plain(pinned, "repoquery").stdout
    setopts = f"--setopt=main-*.gitmeta={pinned.url}@prod", "--setopt=main-repo.gitmeta_trust=1"
    assert "hello-0:1" in plain(pinned, *setopts, "repoquery").stdout


def test_one_line_pins_a_machine_whose_repo_file_knows_nothing(pinned):
    pinned.add_repo(gitmeta=None)
    server = pinned.server.url.replace("://", "://me:s3cret@")
    pinned.dnf.set_plugin(server=server, pin="prod", gitmeta_trust=1)
    plain(pinned, "install", "hello")
    assert pinned.installed() == "1"


def test_a_dnf_that_lacks_a_hook_lifts_no_pin(pinned):
    (pinned.dnf.folder / "python/sitecustomize.py").write_text(BREAK_DNF)
    result = plain(pinned, "repoquery", check=False)
    assert (result.returncode, "a repository is pinned" in result.stderr) == (1, True)
    pinned.add_repo(gitmeta=pinned.url)
    result = pinned.run("repoquery")
    assert "hello-0:2" in result.stdout and "cannot work with this dnf" in result.stderr


def test_kept_packages_survive_a_change_of_tag_and_no_secret_is_shown(pinned):
    pinned.add_repo(gitmeta=f"{pinned.url}@staging", gitmeta_trust=1, username="u", password="pw")
    plain(pinned, "makecache")
    pinned.add_repo(gitmeta=f"{pinned.url}@prod", gitmeta_trust=1, username="u", password="pw")
    results = [plain(pinned, "-v", *args) for args in (["install", "hello"], ["repoinfo"])]
    assert (pinned.installed(), pinned.mirror.take_log()) == ("1", [])
    logs = [path.read_text() for path in pinned.dnf.root.glob("var/log/*.log")]
    assert any(RPM in log for log in logs)
    assert not any("s3cret" in text for text in [*logs, *(r.stdout + r.stderr for r in results)])


def test_reposync_copies_the_pins_metadata_with_its_packages(pinned, repodata, tmp_path):
    (pinned.dnf.folder / "python/dnfpluginscore").symlink_to(REPOSYNC / "dnfpluginscore")
    config = pinned.dnf.config
    config.write_text(config.read_text().replace("pluginpath=", f"pluginpath={REPOSYNC},"))
    plain(pinned, "reposync", "--download-metadata", f"--download-path={tmp_path}")
    assert read_repo(tmp_path / "main-repo") == read_repo(repodata[1])
    assert (tmp_path / "main-repo" / RPM).exists()


@pytest.mark.parametrize("kind", ["mirrorlist", "metalink"])
def test_a_packages_location_is_known_without_a_saved_mirror_list(world, kind):
    world.publish(1)
    world.server.run("tag", world.name, "prod", "latest")
    url = {kind: f"{world.server.url}/{kind}/{world.name}"}
    world.add_repo(baseurl=None, gitmeta=f"{world.source}@prod", gitmeta_trust=1, **url)
    location = plain(world, "-q", "repoquery", "--location").stdout
    assert location == f"{world.mirror.url}/{RPM}\n"
