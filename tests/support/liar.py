"""A lying gitmeta server: honest data, altered with plain git and served as static files."""

import hashlib
import lzma
import os
import subprocess

from gitmeta_format.static import Base, Pointer, base_paths, head_path, render_pointer, short
from gitmeta_format.tree import VIEWS
from tests.support.server import run


class Liar:
    """Change the files under `work`, then call `serve`."""

    def __init__(self, server, site, name="r/c", revision=None):
        release, self._channel = name.split("/")
        self.work = site.folder.with_name(site.folder.name + "-work")
        self.source = server.source(name, site.url)
        self.site = site
        self._static = site.folder / f"git/{release}.git/static"
        run("git", "clone", "-q", "-b", self._channel, server.git_dir(release), self.work)
        self.git("checkout", "-q", revision or "HEAD")

    def git(self, *args, stdin=b""):
        who = {f"GIT_{r}_{f}": "x" for r in ("AUTHOR", "COMMITTER") for f in ("NAME", "EMAIL")}
        command, env = ["git", "-C", str(self.work), *args], dict(os.environ, **who)
        return subprocess.run(
            command, input=stdin, stdout=subprocess.PIPE, env=env, check=True
        ).stdout

    def shard_with(self, type, text):
        return next(path for path in (self.work / type).glob("[!.]*") if text in path.read_bytes())

    def replace(self, type, old, new):
        shard = self.shard_with(type, old)
        shard.write_bytes(shard.read_bytes().replace(old, new))

    def serve(self, claim=None, checked=0):
        """`claim` is the repomd.xml that the pointer says the snapshot has."""
        self.git("add", "-A")
        tree = self.git("write-tree").decode().strip()
        commit = self.git("commit-tree", tree, "-m", "lie\n\nSequence: 99").decode().strip()
        pack = self.git("pack-objects", "-q", "--revs", "--stdout", stdin=f"{commit}\n".encode())
        repomd = hashlib.sha256(claim or (self.work / "repomd.xml").read_bytes()).hexdigest()
        base = Base(99, (short(commit),))
        self.put(base_paths(self._channel, base)[0], lzma.compress(f"{commit}\n".encode() + pack))
        for view in VIEWS:
            pointer = Pointer(commit, 99, repomd, checked=checked, base=base)
            self.put(head_path(self._channel, view), render_pointer(pointer))

    def put(self, path, data):
        (self._static / path).parent.mkdir(parents=True, exist_ok=True)
        (self._static / path).write_bytes(data)
