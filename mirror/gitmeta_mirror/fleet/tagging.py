"""What an operator does to a tag: move or delete it, hold packages, and pick fixes."""

from collections.abc import Mapping, Sequence

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import LATEST, check_tag, split_earlier
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.catalogue import Catalogue
from gitmeta_mirror.fleet.change import Effect, How, TagChange, changing
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.fleet.holds import check_glob, held_changes, hold_back, is_held, obsoleted
from gitmeta_mirror.fleet.picks import Picker
from gitmeta_mirror.history.selectors import resolve, resolve_move, resolve_release
from gitmeta_mirror.repos.kept_packages import keeps_packages, listed_packages, name_some
from gitmeta_mirror.store.curated import is_curated
from gitmeta_mirror.store.message import describe_change
from gitmeta_mirror.store.release import Release, Snapshot
from gitmeta_mirror.store.release_tags import Pick
from gitmeta_mirror.store.tags import tag_state

__all__ = ["Effect", "How", "delete", "hold", "holds_of", "lift", "move", "pick"]


def move(
    data: Data,
    release: Release,
    tag: str,
    selector: str,
    how: How,
    channel: str | None = None,
    drop_picks: bool = False,
) -> Effect:
    """Point a tag at a selector, on every channel or on one, and apply its holds and picks.

    A move to one of the tag's own earlier places is a rollback, and restores that place exactly.
    """
    with changing(data, release, tag, how, channel, new=True) as change:
        source = resolve_move(release, selector)
        pinned = source.selector if source and source.ids else selector  # it may move meanwhile
        is_rollback = tag in (split_earlier(selector)[0], source and source.tag)
        own_picks, change.picks = change.picks, source.picks if source else ()
        if channel:
            change.after[channel] = resolve(release.channel(channel), pinned)
            change.picks = own_picks if is_rollback else change.picks
        else:
            change.after = dict(resolve_release(release, pinned))
        if not is_rollback:
            _check_covered(change, selector)
            if drop_picks or _goes_back(change):
                change.warnings += [f"the pick {pick.name} is dropped" for pick in own_picks]
                own_picks = ()
            _carry_over(change, [pick for pick in own_picks if pick not in change.picks])
        return change.finish(f"Move {f'{channel} ' if channel else ''}to {selector}")


def _check_covered(change: TagChange, selector: str) -> None:
    if lacking := sorted(change.before.keys() - change.after.keys()):
        raise NotFound(
            f"{selector} has no snapshot of {name_some(lacking)}, which {change.tag} has; "
            f"move {selector} on the whole release first"
        )


def _goes_back(change: TagChange) -> bool:
    return any(change.after[name].sequence < old.sequence for name, old in change.before.items())


def _carry_over(change: TagChange, picks: Sequence[Pick]) -> None:
    """Curate the tag's new place, so that it keeps what is held and the picks that it lacks."""
    if not (picks or held_changes(change.release, change.before, change.after, change.holds)):
        return
    catalogue = Catalogue(change.release, change.after, change.before)
    curation = Curation(catalogue, accepted=set(catalogue.rpms))
    hold_back(curation, change.holds)
    broken = curation.broken()  # before the picks, so that a hold never draws in other packages
    picker = Picker(curation)
    unmoved = [n for n, s in change.after.items() if s == change.before.get(n) and is_curated(s)]
    for pick in picks:
        if picker.again(pick, unmoved):
            change.picks += (pick,)
        else:
            change.lines.append(f"the pick {pick.name} ends, since the new place has its packages")
    problems = [*(broken or picker.complete()).values(), *obsoleted(curation, change.holds)]
    change.curate(curation, problems, "hold those packages too, lift the hold, or drop the picks")


def delete(data: Data, release: Release, tag: str, how: How, channel: str | None = None) -> Effect:
    """Delete a tag on every channel or on one. The record of its moves stays."""
    with changing(data, release, tag, how, channel) as change:
        change.after = {n: s for n, s in change.before.items() if channel and n != channel}
        if not change.after:
            change.holds, change.picks = (), ()
        return change.finish(f"Delete on {channel}" if channel else "Delete")


def hold(data: Data, release: Release, tag: str, globs: Sequence[str], how: How) -> Effect:
    """Keep the packages whose names match as the tag has them now, through later promotions."""
    with changing(data, release, tag, how) as change:
        channels = {name: release.channel(name) for name in change.before}
        listed = {name: listed_packages(channels[name], s) for name, s in change.before.items()}
        latest = resolve_release(release, LATEST)
        waiting = held_changes(release, change.before, latest, [check_glob(g) for g in globs])
        names = {package.name for packages in listed.values() for package in packages}
        names.update(waits.package.name for _, waits in waiting)
        for glob in (glob for glob in globs if not any(is_held(name, [glob]) for name in names)):
            raise NotFound(f"{glob} matches the name of no package in {tag} or in {LATEST}")
        for name, packages in listed.items():
            held = [package for package in packages if is_held(package.name, globs)]
            change.lines += [f"{name}: holds {package.nevra}" for package in held]
            if held and not keeps_packages(data, channels[name]):
                change.warnings.append(
                    f"upstream may delete the held RPMs, and {channels[name].name} keeps none; "
                    "set keep_packages for it"
                )
        change.lines += [f"{name}: keeps out {describe_change(waits)}" for name, waits in waiting]
        change.holds = tuple(dict.fromkeys([*change.holds, *globs]))
        if waiting:
            change.warnings += _trouble_ahead(change, latest)
        return change.finish(f"Hold {' '.join(globs)}")


def _trouble_ahead(change: TagChange, latest: Mapping[str, Snapshot]) -> list[str]:
    """What the holds would break in a promotion to upstream's newest."""
    catalogue = Catalogue(change.release, latest, change.before)
    curation = Curation(catalogue, accepted=set(catalogue.rpms))
    hold_back(curation, change.holds)
    problems = sorted({*curation.broken().values(), *obsoleted(curation, change.holds)})
    return [f"a promotion to {LATEST} would be refused: {problem}" for problem in problems]


def holds_of(release: Release, tag: str) -> tuple[str, ...]:
    state = tag_state(release, check_tag(tag))
    if not state.snapshots:
        raise NotFound(f"{release.name} has no tag {tag}")
    return state.holds


def lift(data: Data, release: Release, tag: str, globs: Sequence[str], how: How) -> Effect:
    """Remove holds. Their packages move with the next promotion."""
    with changing(data, release, tag, how) as change:
        for glob in (glob for glob in globs if glob not in change.holds):
            raise NotFound(f"{tag} has no hold {glob}; it has {name_some(change.holds) or 'none'}")
        change.holds = tuple(glob for glob in change.holds if glob not in globs)
        return change.finish(f"Lift the hold on {' '.join(globs)}")


def pick(
    data: Data,
    release: Release,
    tag: str,
    advisories: Sequence[str],
    packages: Sequence[str],
    source: str,
    how: How,
) -> Effect:
    """Bring advisories and packages from `source` into the tag, with what they need."""
    if not (advisories or packages) or not all((*advisories, *packages)):
        raise UsageError("name an advisory, a CVE or a package to pick")
    with changing(data, release, tag, how) as change:
        donor = resolve_release(release, source)
        skipped = _skipped_channels(change, donor)
        change.warnings += skipped
        catalogue = Catalogue(release, change.before, donor)
        curation = Curation(catalogue, accepted={rpm for rpm in catalogue.rpms if rpm.in_base})
        picker = Picker(curation)
        try:
            picks = [picker.advisory(name, source) for name in advisories]
            picks += [picker.package(name, source) for name in packages]
        except NotFound as error:
            raise NotFound("; but ".join([str(error), *skipped])) from None
        problems = list(picker.complete().values())
        if held := [str(rpm) for rpm in curation.added if is_held(rpm.name, change.holds)]:
            raise UsageError(f"the pick brings {name_some(held)}, which {tag} holds; lift the hold")
        if curation.changed_channels():
            names = {pick.name for pick in picks}
            change.picks = (*(pick for pick in change.picks if pick.name not in names), *picks)
        else:
            change.lines.append(f"{tag} has that already")
        advice = "; ".join(["pick what they need as well, or from another snapshot", *skipped])
        change.curate(curation, problems, advice)
        return change.finish(f"Pick {' '.join((*advisories, *packages))}")


def _skipped_channels(change: TagChange, donor: Mapping[str, Snapshot]) -> list[str]:
    """Say, in at most one line, which channels a pick cannot take from, and what to do."""
    names = sorted(donor.keys() - change.before.keys())
    return [
        f"nothing was looked for in {name_some(names)}, which {change.tag} lacks; add a channel "
        f"with `gitmeta tag {change.release.name}/{first} {change.tag} SELECTOR`"
        for first in names[:1]
    ]
