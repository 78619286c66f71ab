"""One case of the differential test: the server picks, and the judge says if that was right."""

import re

from gitmeta_format.checksum import sha256
from gitmeta_format.errors import UsageError
from gitmeta_mirror.repos.export import export
from tests.picks.cases import builds_of, rpms_of
from tests.picks.judge import Judge
from tests.picks.machine import RealMachine


def listed(fleet, case):
    """What prod's files hold, as the case's own packages and builds."""
    primary, modules = fleet.text("os", "primary"), fleet.text("os", "modules")
    pkgids, known = re.findall('pkgid="YES">(.*?)<', primary), [*case.tag, *case.upstream]
    rpms = {rpm for rpm in rpms_of(known) if sha256(rpm.content) in pkgids}
    assert len(rpms) == len(pkgids)
    return frozenset(rpms | {build for build in builds_of(known) if build.text in modules})


def try_case(fleet, case):
    """Raises AssertionError if the pick is wrong. Returns the judge and the listing, if any."""
    case.publish(fleet)
    judge = Judge(case)
    try:
        lines = fleet.pick("FIX").lines
    except UsageError as error:
        assert (valid := judge.valid_pick()) is None, f"refused, though {valid} would do: {error}"
        return judge, None
    listing = listed(fleet, case)
    brought = judge.units(listing - judge.tag)
    assert listing == judge.listing(brought), f"more changed than what came: {lines}"
    assert not (fault := judge.fault(listing)), f"{fault}: {lines}"
    for item in set(brought) - judge.required():
        fewer = judge.listing([other for other in brought if other is not item])
        assert judge.is_missed(listing, fewer), f"{item} could be left out: {lines}"
    return judge, listing


def exported(fleet, selector):
    """A folder with the selector's repodata for each channel."""
    folders = []
    for name, snapshot in fleet.at(selector).items():
        folders.append(fleet.folder / "exported" / selector / name)
        export(fleet.release.channel(name), snapshot, folders[-1])
    return folders


def try_with_dnf(fleet, judge, listing):
    """Upgrade the fullest machine that the pick is owed to. Returns whether there is one."""
    if not (machines := judge.owed()):
        return False
    machine = max(
        machines, key=lambda each: (len(each.installed), sorted(map(repr, each.installed)))
    )
    real = RealMachine(fleet.folder / "machine", machine.installed, machine.streams)
    for selector, items in (("latest", judge.upstream), ("prod", listing)):
        got = real.upgrade(*exported(fleet, selector))
        assert got is not None, f"{machine} cannot upgrade from {selector}: {real.output}"
        new = {rpm for rpm in rpms_of(items) if repr(rpm) in got}
        obsoleted = set(re.findall(r"replacing +(\S+)\.\w+ ", real.output))
        after = new | {rpm for rpm in machine.installed if rpm.name not in obsoleted}
        assert judge.is_fixed(machine, after), f"{machine} from {selector}: {real.output}"
    return True
