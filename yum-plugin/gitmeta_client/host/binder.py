"""Finding the channel for one repository of a pinned machine. Doubt is an error, never a guess.

The first of these that leads to a channel decides:

1. a bind= line
2. the channel that the repository was bound to, under whatever name that has now
3. its configured URLs, and the state that its cache holds
4. upstream's mirrors and current state, if upstream can be reached
5. its id
"""

import contextlib
from typing import Callable, Iterator, List, Optional, Sequence

from gitmeta_client.cache.output import Output
from gitmeta_client.cache.state import State
from gitmeta_client.host.bindings import (
    EARLIER_RUN,
    OWN_BASEURL,
    UNMIRRORED,
    Binding,
    channels_of_namesakes,
)
from gitmeta_client.host.repo import Repo, Unbound
from gitmeta_client.host.requests import is_at_server, server_network
from gitmeta_client.host.settings import Settings
from gitmeta_client.transport.connections import Connections
from gitmeta_client.transport.directory import look_up, read_directory
from gitmeta_client.transport.upstream import Upstream
from gitmeta_client.transport.web import Forbidden, NotYet, Overloaded, Web
from gitmeta_format.directory import Listing, url_digest
from gitmeta_format.errors import BadData, DownloadError, Missing, UsageError
from gitmeta_format.names import is_plain_tag, parse_channel, split_earlier

_MOST_STATES = 8  # of a metalink's alternates
_CHECK_SETTINGS = "check pin=, and the login in server="


class NoDirectory(Unbound):
    """The server does not know the repository, but may not be a gitmeta server at all."""


class Binder:
    """`known` is the repository's binding so far. Without `asks_upstream`, step 4 is left out."""

    def __init__(
        self,
        repo: Repo,
        settings: Settings,
        known: Optional[Binding],
        connections: Connections,
        asks_upstream: bool = True,
    ) -> None:
        self._repo = repo
        self._settings = settings
        self._known = known
        self._asks_upstream = asks_upstream
        self._line = settings.line_for(repo.id)
        config = repo.upstream._replace(countme=None)
        self._web = Web(server_network(config.network, settings), connections=connections)
        mirrors = Web(config.network._replace(timeout=settings.timeout), connections=connections)
        self._upstream = Upstream(config, mirrors, None, State())
        self._upstream_error = ""
        lists = filter(None, [config.metalink, config.mirrorlist])
        self._urls = [*(url_digest(url, True) for url in lists), *map(url_digest, config.baseurls)]
        cached = Output(repo.cache).upstream_repomd
        self._states = [config.snapshot_sha256(cached)] if cached else []

    def bind(self) -> Binding:
        listings = self._directory() if self._settings.server else None
        if self._has_own_pin(listings or []):
            return OWN_BASEURL
        if not self._settings.server:
            raise Unbound("gitmeta.conf has no server= line to find its channel with")
        if listings is None:
            return self._without_directory()
        self._require_releases(listings)
        if self._line:
            return self._by_line(listings)
        bound = self._by_origin(listings) or self._by_upstream(listings)
        if not bound and self._learn_from_upstream():
            listings = self._directory() or []
            bound = self._by_upstream(listings)
        bound = bound or self._by_lookup(listings) or self._by_id(listings)
        # A mistyped tag or a missing login must not read as "nothing is mirrored".
        if not (bound or self._settings.is_closed or any(map(self._has_tag, listings))):
            pin = self._settings.pin
            raise UsageError(f"the server shows no channel at {pin}; {_CHECK_SETTINGS}")
        return bound or self._unmirrored()

    def _has_own_pin(self, listings: List[Listing]) -> bool:
        """Whether its baseurl names a tag or a snapshot at another gitmeta server."""
        is_known = self._line or any(map(self._has_url, listings))
        return bool(self._repo.served_selector and not is_known and self._upstream.claim().note)

    def _directory(self) -> Optional[List[Listing]]:
        asked = self._web, self._settings.server, self._urls, self._states
        try:
            return read_directory(*asked)
        except Overloaded:  # a release that the pin does not list may be damaged
            if not self._settings.is_closed:
                raise
            return read_directory(*asked, releases=self._settings.pins)

    def _require_releases(self, listings: List[Listing]) -> None:
        shown = {parse_channel(name).release for each in listings for name in each.names}
        for release in sorted(set(self._settings.pins) - shown):
            raise UsageError(f"the server shows no release {release}; {_CHECK_SETTINGS}")

    def _by_line(self, listings: List[Listing]) -> Binding:
        bound = self._by_origin(listings)
        named = [each for each in listings if self._line in each.names]
        if not (bound or named):
            raise UsageError(f"the server shows no channel {self._line}, which bind= names")
        return bound or self._choose(named, "bind=")

    def _by_origin(self, listings: List[Listing]) -> Optional[Binding]:
        known = self._known
        if not (known and known.origin):
            return None
        same = [each for each in listings if each.origin == known.origin]
        same = _narrowed(same, [lambda each: known.channel in each.names])
        return self._choose(same, known.by) if same else None

    def _by_upstream(self, listings: List[Listing]) -> Optional[Binding]:
        found = [each for each in listings if self._has_url(each) or self._has_state(each)]
        by = "its URL" if any(map(self._has_url, found)) else "its repomd.xml"
        return self._choose(_with_twins(found, listings), by) if found else None

    def _by_lookup(self, listings: List[Listing]) -> Optional[Binding]:
        """A static mirror has a file for each state, and a server may yet poll for one."""
        is_last_chance = not (self._known or any(map(self._has_id, listings)))
        name, by = "", "its repomd.xml"
        with contextlib.suppress(Forbidden):  # as object stores answer for an absent file
            name = self._look_up(poll=is_last_chance)
        if not name and self._known and self._known.by == EARLIER_RUN:
            name, by = self._known.channel, "its cache"
        found = [each for each in listings if name in each.names]
        return self._choose(_with_twins(found, listings), by) if found else None

    def _by_id(self, listings: List[Listing]) -> Optional[Binding]:
        """An id such as "updates" says nothing of the release, so the pin must leave only one."""
        found = [each for each in listings if self._has_id(each) and self._listed_as(each)]
        releases = {_release(each) for each in listings if self._has_tag(each)}
        if found and not self._settings.is_closed and len(releases) > 1:
            raise Unbound(f"only its id suggests {_names(found)}", found[0].names[0])
        return self._choose(found, "its id") if found else None

    def _without_directory(self) -> Binding:
        """Earlier releases of the server can only name one channel that has a given state."""
        name = self._line or (self._known.channel if self._known else "") or self._look_up(False)
        if not name and self._learn_from_upstream():
            name = self._look_up(poll=not self._known)
        if name:
            release = parse_channel(name).release
            if not self._settings.tag_for(release):
                raise Unbound(f"the server names {name} for it, and pin= does not list {release}")
            by = "bind=" if self._line else EARLIER_RUN
            return Binding(name, release, by=by, line=self._line)
        unmirrored = self._unmirrored()
        if self._known is None:
            raise NoDirectory("server= names no channel for it, and has no directory of channels")
        return unmirrored

    def _unmirrored(self) -> Binding:
        earlier = self._known.channel if self._known else ""
        for channel in filter(None, [earlier, *channels_of_namesakes(self._repo)]):
            raise Unbound(f"it was bound to {channel}, and no channel is known to mirror it now")
        if self._settings.is_closed:
            releases = " or ".join(self._settings.pins)
            raise Unbound(f"no channel of {releases} is known to mirror it")
        if self._upstream_error and self._known is None:
            raise Unbound(f"no channel has its URL or its id, and {self._upstream_error}")
        return UNMIRRORED

    def _choose(self, found: List[Listing], by: str) -> Binding:
        """Return the binding to the one channel among these that the pin leads to."""
        tests = [self._has_url, self._has_state, self._has_id]
        releases = sorted(set(map(_release, found)))
        groups = ([each for each in found if _release(each) == name] for name in releases)
        best = [each for group in groups for each in _narrowed(group, tests)]
        listed = list(filter(self._listed_as, best))
        if not listed:
            raise Unbound(f"it is mirrored as {_names(best)}, whose release pin= does not list")
        tagged = list(filter(self._has_tag, listed))
        if not tagged:
            tag = self._settings.tag_for(self._listed_as(listed[0]))
            raise Unbound(f"it is mirrored as {_names(listed)}, which has no tag {tag}", "")
        chosen, *others = _narrowed(tagged, tests[:1] if self._settings.is_closed else [])
        if others:
            raise Unbound(f"it is mirrored as {_names([chosen, *others])}", chosen.names[0])
        return Binding(chosen.names[0], self._listed_as(chosen), chosen.origin, by, self._line)

    def _learn_from_upstream(self) -> bool:
        """Add upstream's mirrors and states to what is known, and say whether any are new."""
        before = len(self._urls), len(self._states)
        try:
            if self._asks_upstream:
                self._urls = list(dict.fromkeys([*self._urls, *self._upstream_urls()]))
                self._states = list(dict.fromkeys([*self._states, *self._upstream_states()]))
        except (DownloadError, BadData) as error:
            self._upstream_error = str(error)
        return before != (len(self._urls), len(self._states))

    def _upstream_urls(self) -> Iterator[str]:
        return map(url_digest, self._upstream.mirrors())

    def _upstream_states(self) -> List[str]:
        claim = self._upstream.claim()
        listed = claim.metalink.repomds[:_MOST_STATES] if claim.metalink else []
        digests = (hash.digest for hashes in listed for hash in hashes if hash.kind == "sha256")
        return [*filter(None, [claim.snapshot_sha256]), *digests]

    def _look_up(self, poll: bool) -> str:
        settings = self._settings
        for state in self._states:
            try:
                return look_up(self._web, settings.server, state, settings.wait, poll)
            except (NotYet, Forbidden):
                raise
            except Missing:
                poll = False  # every channel has just been polled
        return ""

    def _has_url(self, listing: Listing) -> bool:
        served = self._repo.upstream.served
        own = [str(each.name) for each in served if is_at_server(each, self._settings)]
        return bool({*self._urls} & {*listing.urls} or {*own} & {*listing.names})

    def _has_state(self, listing: Listing) -> bool:
        return bool({*self._states} & {*listing.states})

    def _has_id(self, listing: Listing) -> bool:
        id, arch = self._repo.id, dict(self._repo.upstream.variables).get("basearch", "")
        names = map(parse_channel, listing.names)
        forms = {form for release, name in names for form in (name, f"{release}-{name}")}
        # Another server's .repo file has the same ids as ours, for other content.
        return bool(forms & {id, f"{id}-{arch}"}) and not self._repo.upstream.served

    def _listed_as(self, listing: Listing) -> str:
        """Return the name by which the pin covers a channel's release; nothing if it does not."""
        releases = (parse_channel(name).release for name in listing.names)
        return next(filter(self._settings.tag_for, releases), "")

    def _has_tag(self, listing: Listing) -> bool:
        """Whether the channel is in the pin's tag. Any channel may have a date or an id."""
        tag = split_earlier(self._settings.tag_for(self._listed_as(listing)))[0]
        return tag in listing.tags or not is_plain_tag(tag)


def _with_twins(found: List[Listing], listings: List[Listing]) -> List[Listing]:
    """Add other releases' channels of the same upstream, which may lag or use another mirror."""
    marks, releases = {mark for each in found for mark in each.upstream}, set(map(_release, found))
    others = (each for each in listings if _release(each) not in releases)
    return found + [each for each in others if marks.intersection(each.upstream)]


def _narrowed(found: List[Listing], tests: Sequence[Callable[[Listing], bool]]) -> List[Listing]:
    """Keep those that pass each test in turn, unless none passes it."""
    for test in tests:
        found = list(filter(test, found)) or found
    return found


def _release(listing: Listing) -> str:
    return parse_channel(listing.names[0]).release


def _names(listings: List[Listing]) -> str:
    return " and ".join(listing.names[0] for listing in listings)
