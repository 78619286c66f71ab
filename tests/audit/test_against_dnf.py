"""A machine's audit names what real `dnf updateinfo list --security` does against upstream."""

import os
import random
import re

import pytest

from gitmeta_bench.series import Snapshot
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.rpm.changes import parse_nevra
from tests.picks import rhel6
from tests.picks.machine import RealMachine
from tests.support.fleet import Rpm, advisory, default_stream, module
from tests.support.repos import write_repo

SEEDS = range(*map(int, os.environ.get("GITMETA_AUDIT_SEEDS", "0:10").split(":")))


def by_dnf(machine, folder):
    """Pairs of an advisory and a package."""
    machine.dnf.add_repo("upstream", baseurl=folder.as_uri())
    options = "--forcearch=x86_64", "--setopt=module_platform_id=platform:el9", "--refresh", "-q"
    lines = machine.dnf.run(*options, "--noplugins", "updateinfo", "list", "--security").stdout
    return {(line.split()[0], line.split()[-1]) for line in lines.splitlines()}


def pairs(findings, *causes):
    rows = (row for finding in findings for row in finding.packages)
    return {(row.advisory, row.fixed) for row in rows if row.why in causes or not causes}


def generate(rng, version):
    """One round of a release: its packages, its module builds by what they are, and its fixes."""
    groups = {}
    for number in range(6):
        going_back = f"{version // 3}:{(version + 2) % 5}"  # 0:3, 0:4, 1:0, 1:1
        label = f"p{number}-{[version, f'7:{version}', going_back][number % 3]}"
        arches = [["noarch"], ["x86_64"], ["x86_64", "i686"]][number // 2]
        groups[f"p{number}"] = [Rpm(label, arch=arch) for arch in arches]
    builds = []
    for stream in "12":
        release = f"1.module{stream}"
        lang = [Rpm(f"{name}-{stream}.{version}", release=release) for name in ("lang", "ext")]
        groups[f"lang:{stream}:aa"] = lang
        builds.append(module("lang", stream, version, *lang, context="aa"))
        groups[f"dbi:1:b{stream}"] = dbi = [Rpm(f"dbi-{version}", release=release)]
        needs = f"platform: [], lang: [{stream}]"
        builds.append(module("dbi", "1", version, *dbi, requires=needs, context=f"b{stream}"))
    fixes = [
        advisory(
            f"FIX-{version}-{number}",
            *rng.sample(rpms, rng.randint(1, len(rpms))),
            cve=f"CVE-2026-{rng.randint(1000, 1020)}",
            stream=key if ":" in key else "",
        )
        for number, (key, rpms) in enumerate(groups.items())
        if rng.random() < 0.6
    ]
    return groups, builds, fixes


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_modular_releases(fleet, tmp_path, seed):
    rng, keeps_old = random.Random(seed), seed % 2
    rounds = [generate(rng, version) for version in range(1, 5)]
    for end in range(1, 5):
        listed = rounds[0 if keeps_old else end - 1 : end]
        rpms = [rpm for groups, _, _ in listed for each in groups.values() for rpm in each]
        builds = [default_stream("lang", "1"), *(b for _, each, _ in listed for b in each)]
        fixes = [fix for *_, each in rounds[:end] for fix in each]
        fleet.publish("os", *rpms, modules=builds, advisories=fixes)
        if end == 2:
            fleet.tag()
    stream = rng.choice("12")
    keys = [*rng.sample([f"p{n}" for n in range(6)], 4), f"lang:{stream}:aa", f"dbi:1:b{stream}"]
    installed = [rpm for key in keys for rpm in rng.choice(rounds)[0][key]]
    machine = RealMachine(tmp_path / "machine", installed, [("lang", stream), ("dbi", "1")])
    expected = by_dnf(machine, fleet.folder / "os")
    assert (expected or seed >= 10) and pairs(
        fleet.audit(installed=machine.installed()).items
    ) == expected


def with_epochs(folder, out):
    """RHEL 6's advisories give no epochs, so dnf overlooks those for bind and the like."""
    text = {type: b"".join(Snapshot(folder).read(type)) for type in ("primary", "updateinfo")}
    epochs = dict(
        re.findall(
            rb'<name>([^<]*)</name>\s*<arch>\w*</arch>\s*<version epoch="(\d+)"', text["primary"]
        )
    )

    def completed(match):
        return match[0] + b' epoch="%s"' % epochs.get(match[1], b"0")

    text["updateinfo"] = re.sub(
        rb'<package arch="\w*" name="([^"]*)"', completed, text["updateinfo"]
    )
    return write_repo(out, text)


@pytest.mark.slow
@pytest.mark.corpus
def test_rhel6_with_older_builds_holds_and_picks(fleet, corpus, tmp_path):
    new, old = corpus / "large/rhel6-server", tmp_path / "old"
    fixes = rhel6.security_fixes(new)
    rhel6.write_older(new, set().union(*fixes.values()), old)
    fleet.server.run("sync", "r/os", "--from", old, "--no-static")
    fleet.tag()
    fleet.server.run("sync", "r/os", "--from", new, "--no-static")
    fleet.hold("kernel*", "perf", "firefox", "xulrunner*")
    for id in ("RHSA-2012:1590", "RHSA-2011:0560", "RHSA-2012:0699"):
        fleet.pick(id)
    names = {name for packages in fixes.values() for name, _, _ in packages}

    def machine_with_all_of(selector):
        """Each package that an advisory names, as the selector lists it."""
        with current_index(fleet.release.channel("os")) as index:
            at = index.number(fleet.at(selector)["os"])
            listed = sorted((p for n in names for p in index.named(at, n)), key=lambda p: p.order)
        return RealMachine.of_versions(
            tmp_path / selector, {(p.name, p.arch): p for p in listed}.values()
        )

    aged, upgraded = machine_with_all_of("prod~3"), machine_with_all_of("prod")
    completed = with_epochs(new, tmp_path / "completed")
    before, after = (by_dnf(machine, completed) for machine in (aged, upgraded))
    as_it_is = by_dnf(aged, new)
    assert as_it_is == {(id, nevra) for id, nevra in before if ":" not in nevra}
    found = fleet.audit(installed=aged.installed()).items
    assert pairs(found) == before and len({id for id, _ in before}) == len(fixes)
    assert pairs(found, "not installed") == before - after != set()
    assert pairs(fleet.audit(installed=upgraded.installed()).items) == after
    of_tag = fleet.audit().items
    assert pairs(of_tag) == after - pairs(found, "not upstream")
    held = {parse_nevra(nevra).name.partition("-")[0] for _, nevra in pairs(of_tag, "held")}
    assert held == {"kernel", "perf", "firefox", "xulrunner"}
