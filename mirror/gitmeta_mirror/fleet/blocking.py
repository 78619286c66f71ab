"""Setting and lifting blocks, which concern every tag of a release.

A block counts from the moment it is recorded. The tags then follow one by one, and whatever is
left undone is done by the next sync.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from gitmeta_format.errors import Conflict, GitmetaError, NotFound, UsageError
from gitmeta_format.names import LATEST, is_lock
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.holds import is_glob
from gitmeta_mirror.fleet.operations import KeepOut
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.fleet.shapes import BlockResult, MoveResult
from gitmeta_mirror.history.blocked import blocked_packages, nevras_of
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.repos.kept_packages import name_some
from gitmeta_mirror.store.blocks import Block, block_of, read_blocks, write_entry
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.taglog import tag_names
from gitmeta_mirror.store.tags import last_move, list_tags

_NO_BUILD = re.compile(r".*\.rpm|CVE-[0-9]{4}-.*|[^-]*:.*")  # a file, a CVE, a module


def block(data: Data, name: str, globs: Sequence[str], options: MoveOptions) -> BlockResult:
    """Block the builds that match, and take them out of every tag but the locks."""
    release, now = _open(data, name, options), datetime.now(UTC)
    asked = [
        Block(_checked(release, g), now, options.by, options.note) for g in dict.fromkeys(globs)
    ]
    known = {each.glob: each for each in read_blocks(release)}
    new = [each for each in asked if each.glob not in known]
    if new and not options.dry_run:
        with data.using(name) as current:
            globs = [each.glob for each in new]
            write_entry(current.release(name), globs, options.by, options.note)
    again = [
        f"{each.glob} was blocked before, and keeps its reason; lift the block to change that"
        for each in asked
        if each.glob in known and each.note not in ("", known[each.glob].note)
    ]
    tags = keep_all_out(data, name, options, new if options.dry_run else ())
    return BlockResult(
        changed=bool(new or tags),
        blocks=[*known, *(each.glob for each in new)],
        tags=tags,
        warnings=[*again, *_warnings(data.release(name), asked)],
    )


def lift(data: Data, name: str, globs: Sequence[str], options: MoveOptions) -> BlockResult:
    """End blocks. No tag moves; the builds come with the next promotion."""
    blocks = read_blocks(_open(data, name, options))
    known = list(dict.fromkeys(each.glob for each in blocks))
    for glob in (glob for glob in globs if glob not in known):
        raise NotFound(f"{name} has no block {glob}; it has {name_some(known) or 'none'}")
    ending = [each for each in blocks if each.glob in globs]
    if not options.dry_run:
        with data.using(name) as current:
            write_entry(current.release(name), globs, options.by, options.note, ending)
    left = [glob for glob in known if glob not in globs]
    reasons = [f"{each.by} had blocked {each.glob}: {each.note}" for each in ending if each.note]
    return BlockResult(changed=True, blocks=left, tags={}, warnings=reasons)


def keep_all_out(
    data: Data, name: str, options: MoveOptions | None = None, unrecorded: Sequence[Block] = ()
) -> dict[str, MoveResult]:
    """Move each tag that lists a blocked build, in the name of the block's author.

    A strict tag moves too, since the server refuses the RPM anyway. One that fails stops no other.
    """
    release, moved, failures = data.release(name), {}, []
    blocks = (*read_blocks(release), *unrecorded)
    for tag in (tag for tag in (tag_names(release) if blocks else ()) if not is_lock(tag)):
        try:
            move = last_move(release, tag)
            if found := move and blocked_packages(release, move.snapshots, blocks):
                cause, usual = max(found.values(), key=blocks.index), options or MoveOptions()
                chosen = replace(usual, by=cause.by, note=cause.note, allow_broken=True)
                moved[tag] = apply.run(data, name, KeepOut(tag, unrecorded), chosen)
        except (GitmetaError, OSError) as error:
            failures.append(f"{tag} may still list a blocked build: {error}")
    if failures:
        rest = "" if unrecorded else "; the block holds, and the other tags are rid of it"
        raise Conflict(name_some(failures, 10, "; ") + rest)
    return moved


def blocked_problems(channel: Channel) -> Iterator[str]:
    """Name each lock or tag that lists a blocked build of this channel."""
    release = channel.release
    blocks = read_blocks(release)
    for tag, snapshot in list_tags(channel).items() if blocks else ():
        if found := blocked_packages(release, {channel.name.channel: snapshot}, blocks):
            kind, cause = "lock" if is_lock(tag) else "tag", next(iter(found.values()))
            yield f"the {kind} {tag} lists {name_some(nevras_of(found))}, {cause}"


def _open(data: Data, name: str, options: MoveOptions) -> Release:
    if data.settings.server.primary and not options.dry_run:
        raise UsageError("this server is a replica; change the blocks on its primary")
    if not (release := data.release(name)).channels():
        raise NotFound(f"there is no release {name}")
    return release


def _checked(release: Release, glob: str) -> str:
    """Refuse a glob that cannot match, since its author would think the build kept out."""
    if not is_glob(glob) or _NO_BUILD.fullmatch(glob):
        raise UsageError(f"{glob!r} is not a glob of NAME-VERSION-RELEASE.ARCH, as 'xz-5.6.*' is")
    is_name = {*glob}.isdisjoint("-*?[")
    for channel in release.readable_channels():
        with current_index(channel) as index:
            is_name |= any(index.runs_of(glob))
    if is_name:
        raise UsageError(f"{glob} has no version; give one, or '{glob}-[0-9]*' for all of them")
    return glob


def _warnings(release: Release, asked: Sequence[Block]) -> Iterator[str]:
    """Say what the blocks leave: locks, and other packages that are probably of the same build."""
    latest = {c.name.channel: c.latest for c in release.readable_channels()}
    for channel in release.readable_channels():
        for tag, snapshot in list_tags(channel).items():
            place = {channel.name.channel: snapshot}
            if is_lock(tag) and (found := blocked_packages(release, place, asked)):
                yield f"the lock {tag} lists {name_some(nevras_of(found))}, which is now refused"
    blocks = (*read_blocks(release), *asked)
    for each in asked:
        if not (found := blocked_packages(release, latest, [each])):
            name = re.split(r"-[0-9]", each.glob)[0]
            near = [replace(each, glob=f"{start}-[0-9]*") for start in (name, name.lower())]
            listed = name_some(nevras_of(blocked_packages(release, latest, near)))
            yield f"{each.glob} matches nothing in {LATEST}" + (listed and f", which has {listed}")
        siblings = [
            replace(each, glob=f"{package.name}-*-{package.version}-{package.release}.*")
            for package in {package for _, package in list(found)[:20]}
        ]
        others = nevras_of(blocked_packages(release, latest, siblings))
        if others := [nevra for nevra in others if not block_of(blocks, nevra)]:
            yield f"{each.glob} does not match {name_some(others)}; block those too if they are bad"
