"""Every command prints the same and exits alike on a machine with gitmeta and on one without.

GITMETA_LIVES names the Debian releases, and GITMETA_LIFE_SEEDS a range of seeds, such as 0:20.
"""

import difflib
import json
import os
import random
import re

import pytest

from gitmeta_format.names import parse_channel
from gitmeta_mirror.sync import SyncOptions, sync
from tests.ship.chroot import NOBODY
from tests.ship.lives.commands import pick_command
from tests.ship.lives.machines import grow_older, make_machine
from tests.ship.lives.upstream import VERSIONS, Repository, build_rpms
from tests.support.repos import metalink

SUITES = os.environ.get("GITMETA_LIVES", "bookworm sid").split()
SEEDS = range(*map(int, os.environ.get("GITMETA_LIFE_SEEDS", "0:1").split(":")))
COMMANDS, OUTAGES = 100, 6  # in one life; an outage of the mirror lasts for one command
HOUR = 3600
# No sum of the waits comes within half an hour of metadata_expire, so a slow run changes nothing.
EXPIRE, WAITS = 6 * HOUR + HOUR // 2, [HOUR, 3 * HOUR, 7 * HOUR]
_MAY_DIFFER = re.compile(r"^(Install time|Removed \d+ files).*", re.MULTILINE)


class Life:
    """Two repositories, a server that follows them, and the two machines."""

    def __init__(self, folder, suite, seed, mirror, server, data, key):
        self._pick = pick = random.Random(seed)
        self._mirror, self._data, self._is_dnf5 = mirror, data, suite == "sid"
        self._suite, self.story = suite, []
        self._outages = set(random.Random(-seed).sample(range(COMMANDS), OUTAGES))
        # What dnf5 finds for such paths depends on whose cache it has copied, and when.
        rpms = build_rpms(folder / "rpms", pick, needs_filelists=not self._is_dnf5)
        self.plain = make_machine(folder / "plain", suite, has_plugin=False)
        self.ours = make_machine(folder / "ours", suite, has_plugin=True)
        self._repos, is_by_server = {}, pick.random() < 0.5
        for id, versions in (("base", VERSIONS[:2]), ("updates", VERSIONS[2:])):
            is_signed = pick.random() < 0.25
            self._repos[id] = Repository(mirror.folder / id, rpms, versions, pick)
            self._repos[id].key = key if is_signed else None
            self._publish(id)
            options = {"gpgcheck": 0, "skip_if_unavailable": 0, "metadata_expire": EXPIRE}
            where = {"baseurl": f"{mirror.url}/{id}"}, {"metalink": f"{mirror.url}/{id}.metalink"}
            options |= pick.choice(where)
            options |= {"repo_gpgcheck": 1, "gpgkey": "file:///etc/test.asc"} if is_signed else {}
            self.story.append(f"{id}: {options}")
            line = {} if is_by_server else {"gitmeta": server.source(f"life/{id}")}
            for machine, own in ((self.plain, {}), (self.ours, line)):
                machine.write_section(f"etc/yum.repos.d/{id}.repo", id, options | own)
                machine.write("etc/test.asc", key.public.read_text())
        settings = {"always": 1, "clone_below": pick.choice([0, "256k"]), "wait": 0}
        settings |= {"server": server.url} if is_by_server else {}
        self.ours.write_section("etc/dnf/plugins/gitmeta.conf", "main", {"enabled": 1} | settings)
        self.story.append(f"gitmeta.conf: {settings}")
        self.downloads = {self.plain: 0, self.ours: 0}  # of primary, from the mirror
        self.patches = 0
        self._wait(HOUR)

    def live(self):
        pick = self._pick
        for number in range(COMMANDS):
            if pick.random() < 0.25:
                id, is_synced = pick.choice(list(self._repos)), pick.random() < 0.9
                self._repos[id].change()
                self._publish(id, is_synced)
                self.story.append(f"{id} changes{'' if is_synced else ', unknown to the server'}")
            if pick.random() < 0.15:
                self._wait(pick.choice(WAITS))
            args, changes = pick_command(pick)
            # trixie's libcomps finds no group, and crashes at random, with gitmeta or without.
            while self._suite == "trixie" and ("group" in args or args[-1].startswith("@")):
                args, changes = pick_command(pick)
            user = NOBODY if pick.random() < (0.05 if changes else 0.3) else 0
            if user and self._differs_on_purpose(args):
                args = ["--refresh", *(arg for arg in args if arg != "-C")]
            if any(arg.endswith("metadata_expire=0") for arg in args):
                self._wait(2)  # dnf counts whole seconds, and a quick run may begin in the last's
            if number in self._outages:
                self.story.append("the mirror is down")
                self._mirror.answer(".*", 404)
            self._compare(["dnf5" if self._is_dnf5 else "dnf", "-q", *args], user)
            self._mirror.faults.clear()
            if changes:
                assert _installed(self.ours) == _installed(self.plain), "\n".join(self.story)

    def _differs_on_purpose(self, args):
        """A user's -C needs no key of the user's, and on dnf 4 a search reads root's cache."""
        needs_key = "-C" in args and any(repo.key for repo in self._repos.values())
        return needs_key or (not self._is_dnf5 and ("search" in args or "provides" in args))

    def _compare(self, command, user):
        self.story.append(f"{'user$' if user else 'root#'} {' '.join(command)}")
        plain, ours = (self._run(machine, command, user) for machine in (self.plain, self.ours))
        if self._answer(ours) != self._answer(plain):
            lines = difflib.unified_diff(_report(plain), _report(ours), "plain", "gitmeta")
            pytest.fail("\n".join([*self.story, "".join(lines)]), pytrace=False)
        assert "Traceback" not in ours.stderr
        states = self.ours.root.glob("var/cache/*/gitmeta/*/state.json")
        self.patches += any(json.loads(path.read_text())["patched"] for path in states)

    def _answer(self, result):
        """dnf5 lists the repositories' packages in the order in which their downloads ended."""
        lines = _MAY_DIFFER.sub("", result.stdout).splitlines()
        return result.returncode, sorted(lines) if self._is_dnf5 else lines

    def _run(self, machine, command, user):
        result = machine.enter(*command, user=user, check=False)
        self.downloads[machine] += sum("primary" in name for name in self._mirror.take_log())
        return result

    def _publish(self, id, is_synced=True):
        repo, url = self._repos[id], f"{self._mirror.url}/{id}"
        repo.publish()
        repomd = (repo.folder / "repodata/repomd.xml").read_bytes()
        (self._mirror.folder / f"{id}.metalink").write_bytes(metalink([url], repomd))
        if is_synced:
            sync(self._data, parse_channel(f"life/{id}"), SyncOptions(url))
        self._mirror.take_log()

    def _wait(self, seconds):
        self.story.append(f"{seconds / HOUR:.2g} hours pass")
        for machine in (self.plain, self.ours):
            grow_older(machine, seconds)


def _report(result):
    return f"exit status {result.returncode}\n{result.stdout}{result.stderr}".splitlines(True)


def _installed(machine):
    return sorted(path.relative_to(machine.root) for path in machine.root.glob("usr/share/p*/v?"))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suite", SUITES)
def test_a_life(suite, seed, tmp_path, upstream, server, data, key):
    life = Life(tmp_path, suite, seed, upstream, server.start(), data, key)
    life.live()
    assert life.downloads[life.ours] < life.downloads[life.plain], "gitmeta saved nothing"
    assert life.patches, "no answer came from a patched cache"
