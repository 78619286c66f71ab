"""One seeded life of a primary server, its replica and an air-gapped server, beside the model."""

import contextlib
import itertools
import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from gitmeta_format.errors import BadData, Damaged, GitmetaError, UsageError
from gitmeta_format.names import ChannelName, parse_channel
from gitmeta_mirror.fleet import apply, preview
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Delete, Hold, Lift, PickFixes
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.history.states import channel_states
from gitmeta_mirror.jobs import replica
from gitmeta_mirror.jobs.bundle.create import create
from gitmeta_mirror.jobs.bundle.load import load
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.jobs.retire import retire, retire_channel
from gitmeta_mirror.repos import pruning
from gitmeta_mirror.store.tags import last_move
from gitmeta_mirror.sync import SyncOptions, sync
from tests.mirror.jobs.test_recovery import killed_at
from tests.model.model import Model, Pick, Refused, fix_name
from tests.model.overlap import overlapping
from tests.model.site import RELEASE_NAMES, Site
from tests.support import repos
from tests.support.fleet import Rpm, advisory
from tests.support.server import Server, run

TAGS = "prod", "qa"
CHANNEL_NAMES = "abcd"
KEEP = "keep_packages = true\nkeep_packages_for = 0.001\n"
STATIC = SyncOptions(static=False)


@dataclass
class Command:
    """Something to do on the primary server, and what the model makes of it."""

    text: str
    do: Callable
    expect: Callable  # takes what `do` returned, and changes the model; may raise Refused
    dry_run: Callable | None = None
    tag: str = ""


class Run:
    def __init__(self, folder, seed):
        self.folder, self.random, self.model = folder, random.Random(seed), Model()
        self.log, self.done = [], Counter()
        self.primary = Site(folder / "primary")
        self.server = Server(self.primary.folder)
        login = self.server.url.replace("//", "//x:admin@")
        self.replica = Site(folder / "replica", f'primary = "{login}"')
        self.inner = Site(folder / "inner")
        self._numbers, self._logins, self._bundle = itertools.count(1), "", None

    def live(self, operations):
        self._write_settings()
        self.server.start("--workers=1")
        try:
            for name in "ab":
                self._do(self._sync(name))
            while self.done.total() < operations:
                self._step()
        except Exception as error:
            error.add_note("\n".join(["after:", *self.log[-40:]]))
            raise
        finally:
            self.server.stop()
        return self.done

    def _step(self):
        weights = {
            lambda: self._do(self._command()): 60,
            self._kill: 9,
            self._overlap: 12,
            self._follow: 5,
            self._cross_the_gap: 4,
            self._rename_inside: 1,
            self._change_settings: 4,
            self._end_a_former_release_name: 1,
            self._restore: 1,
            self._lose_refs: 1,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()
        self._assert_primary()

    def _note(self, kind, text=""):
        self.done[kind] += 1
        self.log.append(f"{kind} {text}")

    def _assert_primary(self):
        model, site = self.model, self.primary
        name = self.random.choice([model.release, *sorted(model.former_releases)])
        release = site.data.release(name)
        assert [c.name for c in release.channels()] == [
            (model.release, n) for n in sorted(model.names)
        ]
        site.assert_serves(name, self._tags(), self.random, has_rpms=True)
        for tag in self._tags():
            state, move = model.state(tag), last_move(release, tag)
            assert (set(move.holds), {p.name for p in move.picks}) == (
                state.holds,
                {p.name for p in state.picks},
            )
            for channel, place in state.places.items():
                opened = release.channel(model.name_of(channel))
                assert site.versions(opened, move.on(opened)) == place.versions, (tag, opened.name)

    def _tags(self):
        states = {tag: self.model.state(tag) for tag in TAGS}
        return {
            tag: {self.model.name_of(channel): id for channel, id in state.ids.items()}
            for tag, state in states.items()
            if state.places
        }

    # Commands on the primary server.

    def _command(self, kinds=None):
        weights = {
            "sync": 22, "promote": 24, "rollback": 9, "pick": 13, "hold": 4, "lift": 4, "delete": 2,
            "rename": 5, "retire": 4, "prune": 4,
        }  # fmt: skip
        kinds = kinds or list(weights)
        (kind,) = self.random.choices(kinds, [weights[kind] for kind in kinds])
        return getattr(self, f"_{kind}")()

    def _some_channel(self):
        return self.random.choice(sorted([*self.model.names] * 3 + [*self.model.former]))

    def _some_package(self):
        channel = self.random.choice(sorted(self.model.snapshots))
        package, version = self.random.choice(sorted(self.model.snapshots[channel][-1].items()))
        return Pick(channel, package, version)

    def _sync(self, name=None):
        model, release = self.model, self.model.release
        is_roomy = len(model.names) < 3 and self.random.random() < 0.25
        name = name or (self.random.choice(CHANNEL_NAMES) if is_roomy else self._some_channel())
        channel = {**model.former, **model.names}.get(name) or next(self._numbers)
        past = model.snapshots.get(channel, [])
        versions = dict(past[-1]) if past else {f"{kind}{channel}": 0 for kind in ("kernel", "web")}
        for package in self.random.sample(
            sorted(versions), self.random.randint(1, 2) if past else 2
        ):
            versions[package] += 1
        folder = self._publish(channel, versions)

        def expect(_outcome):
            model.snapshots.setdefault(channel, []).append(versions)
            model.names |= {} if name in model.former else {name: channel}

        options = SyncOptions(str(folder), static=False)
        do = lambda: sync(self.primary.data, ChannelName(release, name), options)  # noqa: E731
        return Command(f"sync {name} {versions}", do, expect)

    def _publish(self, channel, versions):
        """Upstream keeps its old RPMs and advisories."""
        rpms = [Rpm(f"{name}-{version}") for name, version in versions.items()]
        fixes = "".join(
            advisory(fix_name(name, number), f"{name}-{number}")
            for name, version in versions.items()
            for number in range(2, version + 1)
        )
        files = {
            "primary": repos.primary([rpm.primary() for rpm in rpms]),
            "updateinfo": f"<updates>\n{fixes}</updates>\n".encode(),
        }
        folder = repos.write_repo(self.folder / f"upstream{channel}", files, sum(versions.values()))
        for rpm in rpms:
            (folder / rpm.file).write_bytes(rpm.content)
        return folder

    def _promote(self, others=True):
        tag = self.random.choice(TAGS)
        sources = ["latest", "latest", "latest~1", "latest~2", *(TAGS * 2 if others else [tag])]
        return self._move(tag, self.random.choice(sources))

    def _rollback(self):
        tag = self.random.choice(TAGS)
        return self._move(tag, f"{tag}~1")

    def _move(self, tag, selector):
        model = self.model
        is_apart = any(not state.is_whole for state in model.tags.get(tag, [])) and "~1" in selector
        name = self._some_channel() if is_apart or self.random.random() < 0.4 else None
        drop_picks = self.random.random() < 0.15
        operation = MoveTo(tag, selector, drop_picks, channel=name or "")
        return self._on_tag(operation, lambda: model.move(tag, selector, name, drop_picks))

    def _pick(self):
        tag, pick = self.random.choice(TAGS), self._some_package()
        if pick.version == 1:
            return self._hold()
        return self._on_tag(PickFixes(tag, [pick.name], []), lambda: self.model.pick(tag, pick))

    def _hold(self):
        tag, package = self.random.choice(TAGS), self._some_package().package
        return self._on_tag(Hold(tag, [package]), lambda: self.model.hold(tag, package))

    def _lift(self):
        tag = self.random.choice(TAGS)
        package = self.random.choice(sorted(self.model.state(tag).holds) or ["none"])
        return self._on_tag(Lift(tag, [package]), lambda: self.model.lift(tag, package))

    def _delete(self):
        tag, name = self.random.choice(TAGS), self.random.choice([None, self._some_channel()])
        return self._on_tag(Delete(tag, channel=name or ""), lambda: self.model.delete(tag, name))

    def _on_tag(self, operation, next_state):
        model, release, tag = self.model, self.model.release, operation.tag

        def expect(result):
            before, after = model.state(tag), next_state()
            assert not isinstance(result, Exception), result
            assert {fix.id for fix in result.lost_fixes} == model.lost_fixes(before, after)
            model.record(tag, after, {name: snapshot.id for name, snapshot in result.after.items()})

        def do(**options):
            return apply.run(self.primary.data, release, operation, MoveOptions(**options))

        def dry_run():
            result = _outcome(lambda: do(dry_run=True))
            is_plain = isinstance(operation, MoveTo) and not (
                operation.channel or operation.drop_picks
            )
            if is_plain and model.state(tag).places and self.random.random() < 0.3:
                data = self.primary.data
                shown = _outcome(lambda: preview.preview(data, data.release(release), operation))
                assert getattr(shown, "result", None) == (
                    None if isinstance(result, Exception) else result
                )
            return result

        return Command(f"tag {operation}", do, expect, dry_run, tag)

    def _rename(self):
        model, release = self.model, self.model.release
        if self.random.random() < 0.3:
            old, new = release, self.random.choice(RELEASE_NAMES.replace(release, ""))

            def expect(_outcome):
                model.rename_release(old, new)
                names = {model.release, *model.former_releases}
                if self._logins == "tokens = []":
                    self.primary.private -= names
                elif names & self.primary.private:  # it takes on the privacy of a name, too
                    self.primary.private |= names
        else:
            first = self._some_channel()
            second = self.random.choice(CHANNEL_NAMES.replace(first, ""))
            old, new = f"{release}/{first}", f"{release}/{second}"

            def expect(_outcome):
                model.rename_channel(first, second)

        return Command(f"rename {old} {new}", lambda: rename(self.primary.data, old, new), expect)

    def _retire(self):
        model, name = self.model, ChannelName(self.model.release, self._some_channel())
        if len(model.names) < 2 and name.channel in model.names:
            return self._prune()
        do = lambda: retire_channel(self.primary.data, name)  # noqa: E731
        return Command(f"retire {name}", do, lambda _: model.retire(name.channel))

    def _prune(self):
        release = self.model.release

        def do():
            with (
                self.primary.data.using(release) as data,
                contextlib.suppress(pruning.PackagesInUse),
            ):
                pruning.prune(data, data.release(release))

        return Command("prune", do, lambda _: None)

    # Ways to run them.

    def _do(self, command):
        self._note(*command.text.partition(" ")[::2])
        planned = command.dry_run and command.dry_run()
        outcome = _outcome(command.do)
        if command.dry_run:
            assert repr(planned) == repr(outcome)
        _expect(command, outcome)

    def _kill(self):
        command, step = self._command(), self.random.choice([5, 20, 60])
        self._note("kill", f"at {(step := self.random.randrange(step))}: {command.text}")
        site, release = self.primary, self.model.release
        planned = command.dry_run and command.dry_run()
        was = command.tag and last_move(site.data.release(release), command.tag)
        names = self._names()
        killed = killed_at(step, lambda: _outcome(command.do))
        site.assert_no_pointer_lies(release)
        site.assert_private()
        if command.tag:
            if not killed or last_move(site.data.release(release), command.tag) != was:
                _expect(command, planned)
            if any(state.error for state in channel_states(site.data)):
                assert site.problems() == []
        elif command.text.startswith("sync"):
            _expect(command, command.do())
        else:
            assert site.problems(repairing=True) == []
            if self._names() != names:
                command.expect(None)

    def _names(self):
        with contextlib.suppress(Damaged):
            data = self.primary.data
            return data.renames.table, [channel.name for channel in data.channels()]

    def _overlap(self):
        """The second reads no other tag, so that the model may take the two in their order."""
        first = self._command(["promote", "rollback", "pick", "hold", "delete", "rename", "retire"])
        if self.random.random() < 0.3:
            second = self._promote(others=False)
        elif first.tag:
            second = self._command(
                ["sync", "rollback", "pick", "hold", "rename", "retire", "prune"]
            )
        else:
            second = self._command(["rollback", "pick", "hold", "rename", "prune"])
        point = self.random.randrange(self.random.choice([3, 12, 30]))
        self._note("overlap", f"at {point}: {first.text} | {second.text}")
        outcomes = overlapping(lambda: _outcome(first.do), lambda: _outcome(second.do), point)
        for command, outcome in zip((first, second), outcomes, strict=True):
            _expect(command, outcome)

    # Settings, damage and restores.

    def _write_settings(self):
        table = f"releases.{self.model.release}"
        logins = f"[{table}]\n{self._logins}\n" if self._logins else ""
        self.primary.configure(f"{logins}[{table}.defaults]\n{KEEP}")

    def _change_settings(self):
        """Logins come, are taken away in so many words, or go missing."""
        self._logins = self.random.choice(['tokens = "secret"', "tokens = []", ""])
        self._note("settings", self._logins)
        self._write_settings()
        names = {self.model.release, *self.model.former_releases}
        if "secret" in self._logins:
            self.primary.private |= names
        elif self._logins:
            self.primary.private -= names
        self.primary.reload()
        if self._logins == "tokens = []":
            assert self.primary.get(f"/api/v1/releases/{self.model.release}", {}).status_code == 200

    def _end_a_former_release_name(self):
        """The service still has the settings under that name."""
        for name in sorted(self.model.former_releases)[:1]:
            self._note("retire", name)
            self._write_settings()
            retire(self.primary.data, name)
            self.model.former_releases.remove(name)
            self.primary.assert_private()
            self.primary.reload()

    def _restore(self):
        self._note("restore")
        self.primary.restore(self.model.release, self.folder / "backup")
        for name, channel in self.model.names.items():  # to learn where upstream is
            options = SyncOptions(str(self.folder / f"upstream{channel}"), static=False)
            assert (
                sync(self.primary.data, ChannelName(self.model.release, name), options).state
                == "unchanged"
            )

    def _lose_refs(self):
        release = self.primary.data.release(self.model.release)
        run("git", "-C", release.git_dir, "pack-refs", "--all")
        lines = (release.git_dir / "packed-refs").read_bytes().splitlines(keepends=True)
        self._note("cut packed-refs", f"to {(kept := self.random.randrange(len(lines)))} lines")
        (release.git_dir / "packed-refs").write_bytes(b"".join(lines[:kept]))
        rpms = set(release.folder.glob("packages/*/*/*.rpm"))
        if any(re.search(rb"refs/(heads|release-moves)/", line) for line in lines[kept:]):
            assert any(state.error for state in channel_states(self.primary.data))
            assert isinstance(_outcome(self._prune().do, GitmetaError), Damaged)
            assert set(release.folder.glob("packages/*/*/*.rpm")) == rpms
        self.primary.assert_private()
        assert self.primary.problems(repairing=True) == []

    # The other servers.

    def _follow(self):
        self._note("replica")
        site, release = self.replica, self.model.release
        if self.random.random() < 0.15:
            for each in site.data.release_names():
                retire(site.data, each)

        def follow_all():
            self._give_logins(site)
            listed = replica.primary_channels(site.data)
            return [replica.follow(site.data, listed, name, STATIC) for name in listed]

        if self.random.random() < 0.25:
            self._killed_on(site, follow_all)
        outcomes = self._following_advice(site, follow_all)
        here = {site.data.current_name(ChannelName(release, name)) for name in self.model.names}
        for channel in site.data.release(release).channels():
            if channel.name not in here:  # the primary has retired it
                retire_channel(site.data, channel.name)
                outcomes = follow_all()
        assert [outcome.warnings for outcome in outcomes[-1:]] == [()]
        self._assert_other(site, self._tags(), has_rpms=False)

    def _cross_the_gap(self):
        if "prod" not in self._tags():
            return
        self._note("bundle")
        site, release, file = self.inner, self.model.release, self.folder / f"{len(self.log)}.tar"

        def carry():
            self._give_logins(site)
            since, self._bundle = self._bundle, None
            with contextlib.suppress(UsageError, BadData):  # then a whole bundle must do
                if since:
                    create(self.primary.data, release, "prod", file, str(since))
                    return load(site.data, file)
            create(self.primary.data, release, "prod", file)
            return load(site.data, file)

        if self.random.random() < 0.25:
            self._killed_on(site, carry)
        self._following_advice(site, carry)
        self._bundle = file
        if self.random.random() < 0.2:
            self._note("restore", "the inner server")
            site.restore(release, self.folder / "backup")
        self._assert_other(site, {"prod": self._tags()["prod"]}, has_rpms=True)

    def _rename_inside(self):
        for channel in self.inner.data.channels()[:1]:
            new = f"{channel.name.release}/inner{next(self._numbers)}"
            self._note("rename", f"{channel.name} {new} on the inner server")
            rename(self.inner.data, str(channel.name), new)

    def _give_logins(self, site):
        is_private = self.model.release in self.primary.private
        names = {self.model.release, *site.data.release_names()} if is_private else ()
        site.configure("".join(f'[releases.{name}]\ntokens = "other"\n' for name in names))

    def _killed_on(self, site, job):
        self._note("kill", f"at {(step := self.random.randrange(80))}")
        killed_at(step, lambda: _outcome(job, GitmetaError))
        site.assert_no_pointer_lies(self.model.release)

    def _following_advice(self, site, job):
        """Do the job, and each command that an error names."""
        for _ in range(10):
            try:
                return job()
            except GitmetaError as error:
                if not (advice := re.search(r"run `gitmeta (retire|check) (\S+)`", str(error))):
                    raise
            self.log.append(f"  {advice[0]}")
            site.configure("")
            if advice[1] == "check":
                site.problems(repairing=True)
            elif "/" in advice[2]:
                retire_channel(site.data, parse_channel(advice[2]))
            else:
                retire(site.data, advice[2])
        raise AssertionError("the advice does not help")

    def _assert_other(self, site, tags, has_rpms):
        if self.model.release in self.primary.private:
            site.private.add(self.model.release)
        site.configure("")
        site.reload()
        site.assert_serves(self.model.release, tags, self.random, has_rpms)


def _outcome(function, errors=UsageError):
    try:
        return function()
    except errors as error:
        return error


def _expect(command, outcome):
    try:
        command.expect(outcome)
    except Refused:
        assert isinstance(outcome, UsageError), f"{command.text} went through"
    else:
        assert not isinstance(outcome, Exception), outcome
