"""The table of pins: each way to pin, on each kind of machine, upstream and server.

prod is at hello-1. Upstream has moved on to hello-2 and deleted the older RPM, so a pin that lets
go shows in what gets installed.
"""

import gzip
import itertools
import os
import shutil

from tests.support import repos

WAYS = ("baseurl", "release-pin", "tag-pin", "line")
MACHINES = ("new", "unpinned so far", "pinned so far")
UPSTREAMS = ("baseurl", "other mirror", "metalink", "mirrorlist", "folder", "rpms", "blobstore")
SERVERS = ("current", "behind", "cut off", "down", "renamed", "refusing")

PINNED, ERROR = "hello-1", "error"
# Here the server knows neither the URL nor the state, and a tag alone may not rest on the id.
_ONLY_THE_ID = (
    ("new", "other mirror", "behind"),
    ("unpinned so far", "other mirror", "behind"),
    ("new", "other mirror", "cut off"),
    ("new", "mirrorlist", "cut off"),
)
_INSIDE = "al/core/guids/1/x86_64"


def scenes(upstreams=UPSTREAMS):
    """List each (upstream, server), or without GITMETA_ALL_PINS some that cover each of both."""
    if os.environ.get("GITMETA_ALL_PINS"):
        return list(itertools.product(upstreams, SERVERS))
    count = max(len(upstreams), len(SERVERS))
    servers = itertools.cycle(SERVERS[1:] + SERVERS[:1])
    return list(itertools.islice(zip(itertools.cycle(upstreams), servers), count))


def expected(way, machine, upstream, server):
    if server in ("down", "refusing"):
        return ERROR
    if way == "tag-pin" and (machine, upstream, server) in _ONLY_THE_ID:
        return ERROR
    names_channel = way in ("baseurl", "line") or (upstream, machine) == ("rpms", "new")
    return ERROR if server == "renamed" and names_channel else PINNED


class Scene:
    """A private release r that keeps its packages, and one kind of upstream for it."""

    def __init__(self, server, make_site, repodata, upstream):
        self.server, self._repodata, self.upstream = server, repodata, upstream
        self._site, self._other = make_site(), make_site()
        self._folder = self._site.folder / (_INSIDE if upstream == "blobstore" else "os")
        url = f"{self._site.url}/{self._folder.relative_to(self._site.folder)}"
        self._url = url
        # What the server's settings name, and what the machines' .repo files do.
        self._theirs, self._ours = {
            "other mirror": (f'baseurl = "{url}"', {"baseurl": f"{self._other.url}/os"}),
            "metalink": (
                f'metalink = "{self._other.url}/metalink?repo=os&arch=x"',
                {"metalink": f"{self._other.url}/metalink?arch=x&repo=os&protocol=https"},
            ),
            "mirrorlist": (f'baseurl = "{url}"', {"mirrorlist": f"{self._other.url}/list"}),
            "folder": (f'baseurl = "{self._folder}"', {"baseurl": self._folder.as_uri()}),
            "rpms": (f'baseurl = "{self._folder}"', self._served("latest")),
        }.get(upstream, (f'baseurl = "{url}"', {"baseurl": f"{url}/"}))
        self._configure("base", "s3cret")
        self._publish(1)
        server.run("sync")
        server.run("tag", "r", "prod", "latest")
        server.start("--workers=1")

    def _served(self, selector):
        baseurl = f"{self.server.url}/repos/r/base/{selector}/"
        return {"baseurl": baseurl, "username": "me", "password": "s3cret"}

    def _configure(self, channel, token):
        table = f'[channels."r/{channel}"]\n{self._theirs}\nkeep_packages = true\n'
        self.server.configure(f'{table}[releases.r]\ntokens = "{token}"\n')

    def _publish(self, version):
        for site in (self._site, self._other):
            shutil.rmtree(site.folder)
        shutil.copytree(self._repodata[version], self._folder)
        shutil.copytree(self._repodata[version], self._other.folder / "os")
        repomd = (self._folder / "repodata/repomd.xml").read_bytes()
        (self._other.folder / "metalink").write_bytes(repos.metalink([self._url], repomd))
        (self._other.folder / "list").write_text(f"{self._other.url}/os\n{self._url}\n")
        if self.upstream == "rpms":
            shutil.rmtree(self._folder / "repodata")
        if self.upstream == "blobstore":
            self._move_rpms_out(version)

    def _move_rpms_out(self, version):
        (rpm,) = self._folder.glob("*.rpm")
        target = self._site.folder / f"al/blobstore/{version}/{rpm.name}"
        target.parent.mkdir(parents=True)
        rpm.rename(target)
        primary = gzip.decompress(repos.file_of(self._folder, "primary").read_bytes())
        href = f'href="../../../../blobstore/{version}/'.encode()
        repos.write_repo(self._folder, {"primary": primary.replace(b'href="', href)}, version)

    def _add_repo(self, machine, **options):
        """Only where nothing else can tell is the id that of the channel."""
        by_id = self.upstream in ("other mirror", "mirrorlist")
        options["skip_if_unavailable"] = int("username" not in options)
        machine.add_repo("base" if by_id else "vendor", **options)

    def pin(self, machine, way):
        server = self.server.url.replace("://", "://me:s3cret@")
        if way == "baseurl":
            self._add_repo(machine, **self._served("prod"))
        elif way == "line":
            line = f"{server}/git/r.git#base@prod"
            self._add_repo(machine, **self._ours, gitmeta=line, gitmeta_trust=1)
        else:
            self._add_repo(machine, **self._ours)
            pin = "r/prod" if way == "release-pin" else "prod"
            machine.set_plugin(server=server, pin=pin, gitmeta_trust=1)

    def _run(self, machine, *args, **options):
        if hasattr(machine, "enter") and self.upstream == "folder":  # a chroot needs its own copy
            inside = machine.root / self._folder.relative_to("/")
            shutil.rmtree(inside, ignore_errors=True)
            shutil.copytree(self._folder, inside)
        return machine.run(*args, **options)

    def _trouble(self, server):
        if server == "cut off":  # from upstream, as the machines are too
            for site in (self._site, self._other):
                site.answer("", 503)
        if server in ("renamed", "refusing", "down"):
            self.server.stop()
        if server == "renamed":
            self.server.run("rename", "r/base", "r/newname")
            self._configure("newname", "s3cret")
            self.server.run("retire", "r/base")
        if server == "refusing":
            self._configure("base", "another")
        if server in ("renamed", "refusing"):
            self.server.start("--workers=1")

    def play(self, make_machine, server):
        """Return what `install hello` gives for each way and machine."""
        machines = {cell: make_machine() for cell in itertools.product(WAYS, MACHINES)}
        for (way, kind), machine in machines.items():
            if kind == "pinned so far":
                self.pin(machine, way)
                self._run(machine, "makecache")
        self._publish(2)
        if server != "behind":
            self.server.run("sync")
        for (way, kind), machine in machines.items():
            if kind == "unpinned so far":
                self._add_repo(machine, **self._ours)
                self._run(machine, "makecache")
            self.pin(machine, way)
        self._trouble(server)
        return {cell: self._install(machine, cell[1]) for cell, machine in machines.items()}

    def _install(self, machine, kind):
        refresh = ["--refresh"] * (kind == "pinned so far")
        result = self._run(machine, "-q", *refresh, "install", "hello", check=False)
        version = machine.root / "usr/share/hello/version"
        if result.returncode == 1 and result.stderr and not version.exists():
            assert "Traceback" not in result.stderr and "No match" not in result.stderr
            return ERROR, result.stderr
        return f"hello-{version.read_text().strip()}", result.stderr


def check(scene, make_machine, server):
    wrong = [
        f"{cell}: {result}"
        for cell, result in scene.play(make_machine, server).items()
        if result[0] != expected(*cell, scene.upstream, server)
    ]
    assert not wrong, "\n".join(wrong)
