"""Finding the channel for one repository of a pinned machine. Doubt is an error, never a guess.

The first of these that leads to a channel decides:

1. a bind= line
2. the channel that it was bound to, under whatever name that has now; 3 may correct a binding by id
3. its configured URLs, and the state that its cache holds
4. upstream's mirrors and current state, if upstream can be reached
5. its id; under a pin that names no release, only an id that names one
"""

import contextlib
from typing import Callable, Iterator, List, Optional, Sequence

from gitmeta_client.cache.output import Output
from gitmeta_client.host.bindings import (
    EARLIER_RUN,
    ITS_ID,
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
from gitmeta_format.directory import DirectoryEntry, url_digest
from gitmeta_format.errors import BadData, DownloadError, Missing, UsageError
from gitmeta_format.names import is_plain_tag, parse_channel, split_earlier

_MOST_STATES = 8  # of a metalink's alternates
_CHECK_SETTINGS = "check pin=, and the login in server="


class NoDirectory(Unbound):
    """No gitmeta server has answered. That is no error if the pin holds for other repositories."""


class Binder:
    """Finds the channel for one repository.

    `known` is the repository's binding so far. Without `asks_upstream`, upstream is not asked.
    """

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
        self._upstream = Upstream(config, mirrors)
        self._upstream_error = ""
        self._is_withheld = False
        lists = filter(None, [config.metalink, config.mirrorlist])
        self._urls = [*(url_digest(url, True) for url in lists), *map(url_digest, config.baseurls)]
        output = Output(repo.cache)
        # What a pin has put into the cache would only confirm that pin's own binding.
        is_evidence = output.repomd and (
            not output.receipt or output.receipt.terms.follows_upstream
        )
        self._states = [config.snapshot_sha256(output.upstream_repomd)] if is_evidence else []

    def bind(self) -> Binding:
        listings = self._directory() if self._settings.server else None
        if self._has_own_pin(listings or []):
            return OWN_BASEURL
        if not self._settings.server:
            return self._without_server()
        if listings is None:
            return self._without_directory()
        self._require_tags(listings)
        if self._line:
            return self._by_line(listings)
        if self._known and self._known.by == ITS_ID:
            bound = self._by_upstream(listings) or self._by_origin(listings)
        else:
            bound = self._by_origin(listings) or self._by_upstream(listings)
        if not bound and self._learn_from_upstream():
            listings = self._directory() or []
            bound = self._by_upstream(listings)
        bound = bound or self._by_lookup(listings)
        if not bound and self._is_withheld:
            raise Unbound("only a private release mirrors it; check the login in server=", "")
        bound = bound or self._by_id(listings)
        if bound:
            self._refuse_to_wander(bound, listings)
        return bound or self._unmirrored()

    def _refuse_to_wander(self, bound: Binding, listings: List[DirectoryEntry]) -> None:
        """Refuse to bind a repository to another release by itself.

        When a channel is gone, another release's channel of that upstream is no successor.
        """
        known = self._known
        if not (known and known.channel) or bound.release == known.release:
            return
        is_gone = not any(
            each.origin == known.origin if known.origin else known.channel in each.names
            for each in listings
        )
        if is_gone:
            cause = f"it was bound to {known.channel}, and only {bound.channel} mirrors it now"
            raise Unbound(cause, bound.channel)

    def _has_own_pin(self, listings: List[DirectoryEntry]) -> bool:
        """Whether its baseurl names a tag or a snapshot at another gitmeta server."""
        is_known = self._line or any(map(self._has_url, listings))
        return bool(self._repo.served_selector and not is_known and self._upstream.claim().note)

    def _directory(self) -> Optional[List[DirectoryEntry]]:
        asked = self._web, self._settings.server, self._urls, self._states
        try:
            directory = read_directory(*asked)
        except Overloaded:  # a release that the pin does not list may be damaged
            if not self._settings.is_closed:
                raise
            directory = read_directory(*asked, releases=self._settings.pins)
        self._is_withheld = bool(directory and directory.is_withheld)
        return directory.listings if directory else None

    def _require_tags(self, listings: List[DirectoryEntry]) -> None:
        """Raise unless the server has the pinned tags.

        A mistyped pin or a missing login must not read as "nothing is mirrored".
        """
        settings = self._settings
        for release, tag in (settings.pins or {"": settings.pin}).items():
            own = [each for each in listings if not release or self._listed_as(each) == release]
            if release and not any(release in _releases(each) for each in listings):
                raise UsageError(f"the server shows no release {release}; {_CHECK_SETTINGS}")
            if (own or not release) and not any(map(self._has_tag, own)):
                tags = ", ".join(sorted({tag for each in own for tag in each.tags})) or "none"
                wanted = f"{tag} in {release}" if release else tag
                cause = f"the server shows no tag {wanted} (it shows: {tags})"
                raise UsageError(f"{cause}; {_CHECK_SETTINGS}")

    def _by_line(self, listings: List[DirectoryEntry]) -> Binding:
        bound = self._by_origin(listings)
        named = [each for each in listings if self._line in each.names]
        if not (bound or named):
            raise UsageError(f"the server shows no channel {self._line}, which bind= names")
        return bound or self._choose(named, "bind=")

    def _by_origin(self, listings: List[DirectoryEntry]) -> Optional[Binding]:
        known = self._known
        if not (known and known.origin):
            return None
        same = [each for each in listings if each.origin == known.origin]
        same = _narrowed(same, [lambda each: known.channel in each.names])
        return self._choose(same, known.by) if same else None

    def _by_upstream(self, listings: List[DirectoryEntry]) -> Optional[Binding]:
        found = [each for each in listings if self._has_url(each) or self._has_state(each)]
        if not found:
            return None
        bound = self._choose(_with_twins(found, listings), "its repomd.xml")
        is_by_url = any(bound.channel in each.names for each in filter(self._has_url, found))
        return bound._replace(by="its URL") if is_by_url else bound

    def _by_lookup(self, listings: List[DirectoryEntry]) -> Optional[Binding]:
        """Ask for each state by itself, as a static mirror needs, or take the cache's channel.

        Where no id could bind the repository, the server first polls its upstreams.
        """
        should_poll = not (self._known or any(map(self._binds_by_id, listings)))
        name, by = "", "its repomd.xml"
        with contextlib.suppress(Forbidden):  # as object stores answer for an absent file
            name = self._look_up(should_poll)
        if not name and self._known and self._known.by == EARLIER_RUN:
            name, by = self._known.channel, "its cache"
        found = [each for each in listings if name in each.names]
        return self._choose(_with_twins(found, listings), by) if found else None

    def _by_id(self, listings: List[DirectoryEntry]) -> Optional[Binding]:
        found = list(filter(self._binds_by_id, listings))
        if found:
            return self._choose(found, ITS_ID)
        suggested = [each for each in listings if self._has_id(each) and self._listed_as(each)]
        if suggested:
            raise Unbound(f"only its id suggests {_names(suggested)}", suggested[0].names[0])
        return None

    def _without_server(self) -> Binding:
        """Handle a pin that has no server=.

        A pin that names no release may be meant for the gitmeta= lines alone.
        """
        cause = "gitmeta.conf has no server= line to find its channel with"
        if self._settings.is_closed or channels_of_namesakes(self._repo):
            raise Unbound(cause, "")
        if self._known != UNMIRRORED:
            raise NoDirectory(cause, "")
        return UNMIRRORED

    def _without_directory(self) -> Binding:
        """Bind by state alone, for a server without a directory.

        Earlier releases of the server can only name one channel that has a given state.
        """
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

    def _choose(self, found: List[DirectoryEntry], by: str) -> Binding:
        """Return the binding to the one channel among these that the pin leads to."""
        tests = [self._has_url, self._has_state, self._has_id]
        releases = sorted(set(map(_release, found)))
        groups = ([each for each in found if _release(each) == name] for name in releases)
        best = [each for group in groups for each in _narrowed(group, tests)]
        listed = list(filter(self._listed_as, best))
        if not listed:
            cause = f"it is mirrored as {_names(best)}, whose release pin= does not list"
            raise Unbound(f"{cause}; to pin it, add {_release(best[0])}/TAG there", "")
        tagged = list(filter(self._has_tag, listed))
        if not tagged:
            tag = self._settings.tag_for(self._listed_as(listed[0]))
            raise Unbound(f"it is mirrored as {_names(listed)}, which has no tag {tag}", "")
        chosen, *others = _narrowed(tagged, tests[:1] if self._settings.is_closed else [])
        if others:
            cause = f"it is mirrored as {_names([chosen, *others])}"
            if not self._settings.is_closed and {*map(_release, others)} != {_release(chosen)}:
                cause += f"; to name its release, set pin=RELEASE/{self._settings.pin}"
            raise Unbound(cause)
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

    def _has_url(self, listing: DirectoryEntry) -> bool:
        served = self._repo.upstream.served
        own = [str(each.name) for each in served if is_at_server(each, self._settings)]
        return bool({*self._urls} & {*listing.urls} or {*own} & {*listing.names})

    def _has_state(self, listing: DirectoryEntry) -> bool:
        return bool({*self._states} & {*listing.states})

    def _has_id(self, listing: DirectoryEntry, with_release: bool = False) -> bool:
        """Whether the repository's id is RELEASE-CHANNEL or, unless `with_release`, CHANNEL."""
        id, arch = self._repo.id, dict(self._repo.upstream.variables).get("basearch", "")
        names = list(map(parse_channel, listing.names))
        forms = {f"{release}-{channel}" for release, channel in names}
        forms.update(() if with_release else (channel for _, channel in names))
        # Another server's .repo file has the same ids as ours, for other content.
        return bool(forms & {id, f"{id}-{arch}"}) and not self._repo.upstream.served

    def _binds_by_id(self, listing: DirectoryEntry) -> bool:
        """Whether the id is enough to bind the repository.

        Every distribution has an "updates", so the pin or the id must name the release.
        """
        with_release = not self._settings.is_closed
        return bool(self._listed_as(listing)) and self._has_id(listing, with_release)

    def _listed_as(self, listing: DirectoryEntry) -> str:
        """Return the name by which the pin covers a channel's release; nothing if it does not."""
        return next(filter(self._settings.tag_for, _releases(listing)), "")

    def _has_tag(self, listing: DirectoryEntry) -> bool:
        """Whether the channel is in the pin's tag. Any channel may have a date or an id."""
        tag = split_earlier(self._settings.tag_for(self._listed_as(listing)))[0]
        return tag in listing.tags or not is_plain_tag(tag)


def _with_twins(
    found: List[DirectoryEntry], listings: List[DirectoryEntry]
) -> List[DirectoryEntry]:
    """Add other releases' channels of the same upstream, which may lag or use another mirror."""
    marks, releases = {mark for each in found for mark in each.upstream}, set(map(_release, found))
    others = (each for each in listings if _release(each) not in releases)
    return found + [each for each in others if marks.intersection(each.upstream)]


def _narrowed(
    found: List[DirectoryEntry], tests: Sequence[Callable[[DirectoryEntry], bool]]
) -> List[DirectoryEntry]:
    """Apply each test to the channels in turn, but skip a test that none of them passes."""
    for test in tests:
        found = list(filter(test, found)) or found
    return found


def _releases(listing: DirectoryEntry) -> List[str]:
    """List the names of a channel's release: today's, and then the former ones."""
    return [parse_channel(name).release for name in listing.names]


def _release(listing: DirectoryEntry) -> str:
    return _releases(listing)[0]


def _names(listings: List[DirectoryEntry]) -> str:
    return " and ".join(listing.names[0] for listing in listings)
