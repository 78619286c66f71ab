"""What one release's channels, names and tags should be, in the manual's terms and without git.

A package has one version in each snapshot and no dependencies. Every version but the first is a
security fix. A channel is known by a number, which stays through renames and is never used again.
"""

from dataclasses import dataclass, field, replace


class Refused(Exception):
    """The command must fail, and change nothing."""


@dataclass(frozen=True)
class Place:
    """What a tag has on one channel."""

    base: int  # which of the channel's snapshots it is, or is based on
    versions: dict
    id: str = ""  # as the server reported it


@dataclass(frozen=True)
class Pick:
    channel: int
    package: str
    version: int

    @property
    def name(self):
        return fix_name(self.package, self.version)


@dataclass(frozen=True)
class State:
    places: dict = field(default_factory=dict)
    holds: frozenset = frozenset()
    picks: frozenset = frozenset()
    is_whole: bool = False  # whether the tag has ever moved as a whole

    @property
    def ids(self):
        return {channel: place.id for channel, place in self.places.items()}


def fix_name(package, version):
    return f"FIX-{package}-{version}"


class Model:
    def __init__(self):
        self.release, self.former_releases = "r", set()
        self.snapshots = {}  # by channel, the versions in each
        self.names, self.former = {}, {}  # channels by name, and by former name
        self.tags = {}  # by name, every state, oldest first

    def name_of(self, channel):
        return next(name for name, each in self.names.items() if each == channel)

    def channel(self, name):
        return _need({**self.former, **self.names}.get(name))

    def state(self, tag):
        return self.tags.get(tag, [State()])[-1]

    def record(self, tag, state, ids):
        """Take the next state, with the snapshot ids that the server gave it."""
        places = {c: replace(place, id=ids[self.name_of(c)]) for c, place in state.places.items()}
        self.tags.setdefault(tag, []).append(replace(state, places=places))

    # Each of these gives a tag's next state.

    def move(self, tag, selector, name=None, drop_picks=False):
        now, only = self.state(tag), name and self.channel(name)
        source = self._source(tag, selector, only)
        moving = {only: _need(source.places.get(only))} if only else _need(source.places)
        places = {**now.places, **moving} if only else dict(moving)
        if selector.partition("~")[0] == tag and not now.places:
            now = replace(now, holds=source.holds)
        offered = {pick for pick in source.picks if pick.channel in moving}
        if selector.partition("~")[0] != tag:
            _need(now.places.keys() <= places.keys())
            dropped = {c for c, place in now.places.items() if places[c].base < place.base}
            dropped |= moving.keys() if drop_picks else set()
            kept = {pick for pick in now.picks if pick.channel not in dropped}
            places, carried = self._curated(places, now.places, now.holds, kept)
            listed = now.picks | offered
        elif drop_picks and offered:
            bases = {c: Place(p.base, self.snapshots[c][p.base]) for c, p in moving.items()}
            places, carried = self._curated(places | bases, places, now.holds | source.holds, ())
            listed = now.picks
        else:
            listed, carried = now.picks | offered, set()
        same = {
            p
            for s in (now, source)
            for p in s.picks
            if places.get(p.channel) == s.places[p.channel]
        }
        picks = {
            pick
            for pick in listed
            if (place := places.get(pick.channel))
            and place.versions.get(pick.package, 0) >= pick.version
            and (pick in carried | same or self._is_ahead(pick, place))
        }
        return State(places, now.holds, frozenset(picks), now.is_whole or not only)

    def delete(self, tag, name=None):
        now, only = self.state(tag), name and self.channel(name)
        _need(only in now.places if only else now.places)
        left = _without(now, only) if only else State()
        return replace(left, is_whole=now.is_whole or not only)

    def hold(self, tag, package):
        now = self.state(tag)
        _need(now.places and any(package in versions[0] for versions in self.snapshots.values()))
        return replace(now, holds=now.holds | {package}, is_whole=True)

    def lift(self, tag, package):
        now = self.state(tag)
        _need(package in now.holds)
        return replace(now, holds=now.holds - {package}, is_whole=True)

    def pick(self, tag, pick):
        now = self.state(tag)
        place = _need(now.places.get(pick.channel))
        if place.versions.get(pick.package) == pick.version:
            return replace(now, is_whole=True)
        _need(pick.package not in now.holds)
        place = Place(place.base, place.versions | {pick.package: pick.version})
        return State(now.places | {pick.channel: place}, now.holds, now.picks | {pick}, True)

    def lost_fixes(self, before, after):
        return {
            fix_name(package, version)
            for channel in before.places.keys() & after.places.keys()
            for package, had in before.places[channel].versions.items()
            for version in range(after.places[channel].versions.get(package, 0) + 1, had + 1)
            if version > self.snapshots[channel][0][package]
        }

    # These change the names.

    def rename_channel(self, old, new):
        if old in self.former and self.former[old] == self.names.get(new):
            return
        channel = _need(self.names.get(old))
        _need(new not in self.names and self.former.get(new, channel) == channel)
        self.former.pop(new, None)
        self.former[old] = self.names[new] = self.names.pop(old)

    def rename_release(self, old, new):
        if not (old in self.former_releases and new == self.release):
            _need(old == self.release)
            self.release, self.former_releases = new, self.former_releases - {new} | {old}

    def retire(self, name):
        if self.former.pop(name, None) is None:
            channel = _need(self.names.pop(name, None))
            del self.snapshots[channel]
            self.former = {name: each for name, each in self.former.items() if each != channel}
            self.tags = {t: [_without(s, channel) for s in past] for t, past in self.tags.items()}

    def _source(self, tag, selector, only):
        name, _, back = selector.partition("~")
        if name == "latest":
            bases = {c: len(each) - 1 - int(back or 0) for c, each in self.snapshots.items()}
            _need(all(base >= 0 for c, base in bases.items() if only in (None, c)))
            return State({c: Place(n, self.snapshots[c][n]) for c, n in bases.items() if n >= 0})
        now = self.state(name)
        if not back:
            return now
        for earlier in reversed(self.tags.get(name, [])):
            if earlier.ids.get(only) != now.ids.get(only) if only else earlier.ids != now.ids:
                return earlier
        raise Refused

    def _curated(self, places, donor, holds, picks):
        """Give the places the donor's held packages, and the picks that they lack."""
        curated, carried = {}, set()
        for channel, place in places.items():
            had = donor[channel].versions if channel in donor else {}
            versions = {name: n for name, n in place.versions.items() if name not in holds}
            versions |= {name: n for name, n in had.items() if name in holds}
            for pick in (pick for pick in picks if pick.channel == channel):
                if place.versions.get(pick.package, 0) < pick.version == had[pick.package]:
                    versions[pick.package] = pick.version
                    carried.add(pick)
            curated[channel] = place if versions == place.versions else Place(place.base, versions)
        return curated, carried

    def _is_ahead(self, pick, place):
        return self.snapshots[pick.channel][place.base][pick.package] < pick.version


def _without(state, channel):
    places = {each: place for each, place in state.places.items() if each != channel}
    picks = frozenset(pick for pick in state.picks if pick.channel != channel)
    return State(places, state.holds if places else frozenset(), picks, state.is_whole)


def _need(value):
    if not value:
        raise Refused
    return value
