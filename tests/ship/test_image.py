"""The image that `make image` built, run by buildah as its Dockerfile says. Needs root."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.rpms import build_rpm, createrepo
from tests.dnf import conftest
from tests.support.processes import descendants, wait_for
from tests.support.server import Server, run

FOLDER = Path(os.environ.get("IMAGE_FOLDER", "build/image")).absolute()
BUILDAH = "buildah", f"--root={FOLDER}/storage", f"--runroot={FOLDER}/run", "--storage-driver=vfs"
UID = 10001
PYTHON = "/opt/gitmeta/bin/python "  # how the entry point's command line starts

two_versions = conftest.repodata


@pytest.fixture(scope="module")
def repodata(two_versions, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    build_rpm(folder, "hello", "3")
    createrepo(folder, "--revision", "3000", "--set-timestamp-to-revision")
    return two_versions | {3: folder}


@pytest.fixture(scope="module")
def config():
    return json.loads(run(*BUILDAH, "inspect", "--type=image", "gitmeta").stdout)["Docker"][
        "config"
    ]


@pytest.fixture(scope="module")
def root():
    name = run(*BUILDAH, "from", "--pull-never", "gitmeta").stdout.strip()
    run(*BUILDAH, "config", "--volume=/data-", name)  # buildah's own volume would hide the test's
    yield name
    run(*BUILDAH, "rm", name)


class Container(Server):
    """It shares the host's network, so it is told to listen on loopback."""

    def __init__(self, folder, root, config):
        super().__init__(folder / "volume")
        os.chown(self.data, UID, UID)
        self.root, self.config, self.log = root, config, folder / "stdout"
        self.env = {"GITMETA_LISTEN": self.url.removeprefix("http://")}

    def inside(self, *command):
        (volume,) = self.config["Volumes"]
        options = [f"--env={name}={value}" for name, value in self.env.items()]
        options += ["--isolation=chroot", f"--volume={self.data}:{volume}"]
        return [*BUILDAH, "run", *options, self.root, "--", *command]

    def healthy(self):
        command = self.inside(*self.config["Healthcheck"]["Test"][1:])
        return run(*command, check=False).returncode == 0

    def start(self):
        with self.log.open("w") as log:
            self._process = subprocess.Popen(self.inside(*self.config["Cmd"]), stdout=log)
        wait_for(lambda: self._process.poll() is not None or self.get("/healthz"), OSError)
        assert self._process.poll() is None, self.log.read_text()

    def get(self, path):
        with urllib.request.urlopen(f"{self.url}{path}", timeout=30) as reply:
            return json.load(reply)

    def processes(self):
        """The entry point, then all that it started."""
        everything = descendants(self._process.pid)
        first = next(pid for pid, line in everything.items() if line.startswith(PYTHON))
        return {first: everything[first]} | descendants(first)

    def signal(self, start_of_command, number):
        """Returns the container's exit status."""
        processes = self.processes()
        os.kill(
            next(p for p, line in processes.items() if line.startswith(start_of_command)), number
        )
        status = self._process.wait(30)
        wait_for(lambda: not any(Path(f"/proc/{pid}").exists() for pid in processes))
        return status

    def stop(self):
        running = self._process and self._process.poll() is None
        return self.signal(PYTHON, signal.SIGTERM) if running else None

    def snapshots(self, name):
        path = "/api/v1/releases/{}/channels/{}/snapshots".format(*name.split("/"))
        return [snapshot["id"] for snapshot in self.get(path)["items"]]

    def wait_for_snapshots(self, count):
        wait_for(lambda: self.log.read_text().count(": snapshot ") == count)


@pytest.fixture
def container(tmp_path, root, config):
    container = Container(tmp_path, root, config)
    yield container
    container.stop()


def test_dnf_upgrades_through_it_and_by_a_delta_after_a_restart(
    container, upstream, repodata, key, tmp_path
):
    world = conftest.World(container, upstream, DnfRoot(tmp_path / "dnf"), repodata)
    world.key = key
    shutil.copy(key.public, container.data / "key.asc")
    container.env |= {
        "GITMETA_CHANNEL": world.name,
        "GITMETA_BASEURL": upstream.url,
        "GITMETA_GPGKEY": "/data/key.asc",
        "GITMETA_INTERVAL": "1",
    }
    world.add_repo(repo_gpgcheck=1, gpgkey=f"file://{key.public}")
    world.publish(1, synced=False)
    assert not container.healthy()
    container.start()
    for version, command in ((1, ["install", "hello"]), (2, ["upgrade", "--refresh"])):
        world.publish(version, synced=False)
        container.wait_for_snapshots(version)
        assert world.metadata_requests()  # the container's
        world.run(*command)
        assert (world.installed(), world.metadata_requests()) == (str(version), [])

    assert container.healthy()
    for pid in container.processes():
        assert f"\nUid:\t{UID}\t{UID}\t" in Path(f"/proc/{pid}/status").read_text()
    assert not re.search(r"error|alert", container.log.read_text())
    history = container.snapshots(world.name)
    assert container.stop() == 0
    assert '.f1.xz" 200' in container.log.read_text()

    container.start()
    assert container.snapshots(world.name) == history
    assert "2 snapshots verified" in run(*container.inside("gitmeta", "check")).stdout
    world.publish(3, synced=False)
    container.wait_for_snapshots(1)  # the log has started anew
    assert container.snapshots(world.name)[1:] == history
    assert world.metadata_requests()
    world.run("upgrade", "--refresh")
    assert (world.installed(), world.metadata_requests()) == ("3", [])
    assert container.stop() == 0
    log = container.log.read_text()
    (pack,) = re.findall(r'/packs/(\S+)" 200', log)
    assert pack.endswith(".f1.xz") and "git-upload-pack" not in log


def test_a_settings_file_gives_more_channels_and_a_death_ends_it(
    container, upstream, repodata, key
):
    shutil.copytree(repodata[1], upstream.folder, dirs_exist_ok=True)
    shutil.copytree(repodata[2], container.data / "rpms", ignore=lambda *_: ["repodata"])
    (container.data / "rpms").chmod(0o755)
    shutil.copy(key.secret, container.data)
    container.env["GITMETA_SIGNING_KEY"] = f"/data/{key.secret.name}"
    container.configure(
        f'channels."r/web".baseurl = "{upstream.url}"\nchannels."r/own".baseurl = "/data/rpms"\n'
    )
    container.start()
    container.wait_for_snapshots(2)
    assert container.get("/api/v1/releases/r")["channels"] == ["own", "web"]
    signature = f"{container.url}/repos/r/own/latest/repodata/repomd.xml.asc"
    with urllib.request.urlopen(signature, timeout=30) as reply:
        assert reply.read().startswith(b"-----BEGIN PGP SIGNATURE")
    assert container.signal("nginx: master", signal.SIGTERM) == 1


def test_nothing_of_the_building_host_is_in_it(container):
    lent = "pip.conf", "99host", "99mmdebstrap", "ca-bundle.pem"
    found = run(*container.inside("find", "/etc", "/run", "-size", "+0"), check=False).stdout
    names = {Path(line).name for line in found.splitlines()}
    assert "passwd" in names and names.isdisjoint(lent)
