"""One server of the model test, and what must be true of it at any time."""

import re
import shutil

from gitmeta_format import static
from gitmeta_format.errors import GitmetaError
from gitmeta_format.repodata import joined
from gitmeta_mirror.data import open_data
from gitmeta_mirror.history.states import channel_states
from gitmeta_mirror.jobs.check import check_all
from gitmeta_mirror.repos.kept_packages import incomplete_tags
from gitmeta_mirror.store.tags import last_move, live_tags
from gitmeta_service.app import create_app
from tests.support.server import run

ADMIN = {"Authorization": "Bearer admin"}
RELEASE_NAMES = "rst"
_BACKED_UP = "--branches", "--glob=refs/*moves/*", "--glob=refs/curated/*"  # as in upkeep.md
_PACKAGE = re.compile(rb'<name>(\w+)</name>.*? ver="(\d+)"')


class Site:
    def __init__(self, folder, server_settings=""):
        self.folder, self._server_settings = folder, server_settings
        self.private = set()  # the names under which nothing may answer without a login
        self._versions = {}
        folder.mkdir()
        self.configure("")
        self._app = create_app(self.data)

    @property
    def data(self):
        """As a new command finds it."""
        return open_data(self.folder)

    def configure(self, tables):
        text = f'[server]\nadmin_token = "admin"\n{self._server_settings}\n{tables}'
        (self.folder / "gitmeta.toml").write_text(text)

    def reload(self):
        self._app.extensions["gitmeta"] = data = self.data
        data.settle()

    def get(self, path, headers=ADMIN):
        return self._app.test_client().get(path, headers=headers, buffered=True)

    def versions(self, channel, snapshot):
        """The packages of a snapshot, read from its primary.xml."""
        if snapshot.id not in self._versions:
            found = _PACKAGE.findall(b"".join(joined(channel.tree(snapshot), "primary")))
            assert len(found) == len(dict(found))
            self._versions[snapshot.id] = {name.decode(): int(version) for name, version in found}
        return self._versions[snapshot.id]

    def problems(self, repairing=False):
        reports = check_all(self.data, repairing=repairing)
        return [problem for _, report in reports for problem in report.problems]

    def restore(self, name, backup):
        """Lose all but the settings, the RPMs and a git bundle, and restore as the manual says."""
        release = self.data.release(name)
        run("git", "-C", release.git_dir, "bundle", "create", "-q", backup, *_BACKED_UP)
        packages = release.folder / "packages"
        saved = packages.rename(backup.with_name("packages")) if packages.exists() else None
        for path in self.folder.iterdir():
            if path.name != "gitmeta.toml":
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.private &= {release.name, *release.renames.former(release.name)}
        run("git", "init", "-q", "--bare", "--template=", release.git_dir)
        run("git", "-C", release.git_dir, "fetch", "-q", backup, "refs/*:refs/*")
        if saved:
            saved.rename(packages)
        self.assert_private()
        assert self.problems() == []

    def assert_private(self):
        listed = self.get("/api/v1/status", {}).json["items"] if self.private else []
        assert not self.private & {item["release"] for item in listed}
        for name in self.private:
            assert self.get(f"/api/v1/releases/{name}", {}).status_code in (401, 404)
            folder = self.folder / "releases" / name
            assert (folder / "private").exists() or not (folder / "public").exists()  # for nginx

    def assert_no_pointer_lies(self, name):
        """Even right after a kill, a pointer that is there says what the record says."""
        try:
            release = self.data.release(name)
        except GitmetaError:
            return
        for channel in release.readable_channels():
            for path in channel.static.glob("*/at/[pq]*"):
                pointer, move = (
                    static.parse_pointer(path.read_bytes()),
                    last_move(release, path.name),
                )
                assert pointer.repomd == move.on(channel).repomd, path

    def assert_serves(self, name, tags, random, has_rpms):
        """`tags` has the snapshot ids that the release must serve, by tag and channel name."""
        data = self.data
        release = data.release(name)
        assert [
            s.error for s in channel_states(data) if s.name.release == release.name and s.error
        ] == []
        here = {
            t: {release.current_name(c): id for c, id in ids.items()} for t, ids in tags.items()
        }
        moves = live_tags(release)
        assert {
            t: {c: s.id for c, s in m.snapshots.items()} for t, m in moves.items() if m.snapshots
        } == here
        self.assert_no_pointer_lies(name)
        self.assert_private()
        for channel in release.channels() if has_rpms else ():
            assert incomplete_tags(data, channel) == {}
        if tags:
            tag = random.choice(sorted(tags))
            channel = random.choice(sorted(tags[tag]))
            self._assert_answers(name, channel, tag, moves[tag], has_rpms, random)

    def _assert_answers(self, name, channel_name, tag, move, has_rpms, random):
        snapshot = move.on(channel := move.release.channel(channel_name))
        self.get(f"/git/{name}.git/static/{channel_name}/core/head", {})  # may let nginx serve it
        reply = self.get(f"/git/{name}.git/static/{channel_name}/full/at/{tag}")
        pointer = static.parse_pointer(reply.data)
        assert (pointer.commit, pointer.packages) == (snapshot.id, has_rpms)
        baseurl = f"/repos/{name}/{channel_name}/{tag}"
        assert snapshot.id[:16] in self.get(f"{baseurl}/repodata/repomd.xml").text
        for package, version in self.versions(channel, snapshot).items():
            if has_rpms and random.random() < 0.3:
                rpm = self.get(f"{baseurl}/{package}-{version}-1.noarch.rpm")
                assert rpm.data == f"{package}-{version}.noarch".encode()
