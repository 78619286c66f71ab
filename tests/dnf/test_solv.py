"""Real dnf uses the patched caches, and gives the answers that it gives after parsing the XML."""

import re

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.rpms import build_rpm
from gitmeta_client.cache.state import read_state
from gitmeta_client.request import SolvFiles
from tests.client.solv.reference import dump
from tests.support import repos

ALL = ("filelists", "primary", "updateinfo")
MODULES = """---
document: modulemd
version: 2
data:
  name: tools
  stream: {stream}
  version: {day}
  context: c0ffee42
  arch: noarch
  summary: Tools
  description: Tools
  license: {{module: [MIT]}}
  profiles: {{common: {{rpms: [tool]}}}}
  artifacts: {{rpms: ["tool-0:{version}-1.noarch"]}}
...
"""


def packages_on(day):
    """Name, version, requirements and files. A file moves to another package every day."""
    return [
        ("app", day, [f"/opt/data/{day}/needed", "(plugin or (steady and absent))"], []),
        (f"owner{day}", 1, [], [f"/opt/data/{day}/needed", "/opt/data/moving", "/usr/bin/moving"]),
        ("plugin", day, ["/usr/bin/moving"], []),
        ("steady", 1, ["/opt/data/moving"], [f"/opt/steady/{n}" for n in range(3)]),
        ("tool", 10 + day, [], ["/usr/bin/tool"]),
        ("tool", 20 + day, [], ["/usr/bin/tool"]),
    ]


def metadata_on(day):
    records, lists = [], []
    for name, version, requires, paths in packages_on(day):
        entries = "".join(f'<rpm:entry name="{each}"/>' for each in requires)
        files = [f"<file>{path}</file>" for path in paths]
        in_primary = "".join(file for file in files if "/bin/" in file)
        format = f"<format><rpm:requires>{entries}</rpm:requires>{in_primary}</format>"
        records.append(repos.package(name, version).replace(b"<format/>", format.encode()))
        start = f'<package pkgid="{repos.pkgid(name, version)}" name="{name}" arch="noarch">'
        lists.insert(0, f"{start}{''.join(files)}</package>")
    advisories = [
        f'<update type="{type}"><id>TEST-{name}-{version}</id><title>Fix</title><pkglist>'
        f'<collection><package name="{name}" version="{version}" release="1" arch="noarch">'
        "<filename>f</filename></package></collection></pkglist></update>"
        for version in range(day, 0, -1)
        for type, name in (("security", "app"), ("bugfix", "plugin"))
    ]
    streams = [("old", 10 + day), ("new", 20 + day)]
    modules = [MODULES.format(stream=name, day=day, version=version) for name, version in streams]
    return {
        "primary": repos.primary(records),
        "filelists": f"<filelists>{''.join(lists)}</filelists>".encode(),
        "updateinfo": f"<updates>{''.join(advisories)}</updates>".encode(),
        "modules": "".join(modules).encode(),
    }


def publish(world, day):
    repos.write_repo(world.mirror.folder, metadata_on(day), timestamp=day)
    world.sync()


def caches(root):
    return SolvFiles.of_dnf4(root.cachedir, "main-repo")


def answers(root, questions, gitmeta):
    """What dnf says from its cache, without the line that tells the time."""
    words = (["--cacheonly", "--assumeno", *question.split()] for question in questions)
    results = [root.run(*each, gitmeta=gitmeta, check=False) for each in words]
    return [re.sub(r"Last metadata expiration.*\n", "", each.stdout) for each in results]


def parsed_types(root):
    """The types whose XML libdnf has parsed since the last call, as its debug log says."""
    log = root.root / "var/log/hawkey.log"
    lines = re.findall(r"(?:[Ll]oading|fetching).*", log.read_text("latin-1"))
    log.unlink()
    parsed = {type for type in ALL for line in lines if re.search(f"-{type}.xml", line)}
    return parsed | {"primary" for line in lines if line == "fetching main-repo"}


def refresh(world):
    world.run("makecache", "--refresh", "--setopt=logfilelevel=10")
    return parsed_types(world.dnf)


@pytest.fixture
def machine(world):
    publish(world, 1)
    world.add_repo()
    assert refresh(world) == set(ALL)
    publish(world, 2)
    return world


@pytest.fixture
def plain(world, tmp_path):
    """A machine that parses upstream's XML itself."""
    root = DnfRoot(tmp_path / "plain")
    root.add_repo("main-repo", baseurl=world.mirror.url)
    return root


def test_dnf_parses_nothing_after_a_patch_and_resolves_new_files(machine):
    assert refresh(machine) == set()
    assert machine.metadata_requests() == []
    state = read_state(*machine.dnf.cachedir.glob("gitmeta/main-repo-*"))
    assert (tuple(state.patched), state.declined) == (ALL, {})
    (install,) = answers(machine.dnf, ["install app steady"], gitmeta=True)
    assert re.findall(r"^ (\w+) +noarch +(\d+)-1", install, re.MULTILINE) == [
        ("app", "2"),
        ("steady", "1"),
        ("owner2", "1"),
        ("plugin", "2"),
    ]


def test_the_setting_turns_it_off(machine):
    machine.dnf.set_plugin(patch_solv=0)
    assert refresh(machine) == set(ALL)
    assert machine.metadata_requests() == []


@pytest.mark.slow
def test_the_caches_of_dnf_s_own_download_are_patched(world):
    publish(world, 1)
    world.add_repo()
    world.dnf.set_plugin(clone_below=0)
    refresh(world)
    assert world.metadata_requests() != []
    publish(world, 2)
    assert refresh(world) == set()
    assert world.metadata_requests() == []


@pytest.mark.slow
def test_transactions_and_caches_equal_those_of_plain_dnf(machine, plain, tmp_path):
    earlier = [build_rpm(tmp_path, name, "0") for name in ("app", "plugin")]
    for root in (machine.dnf, plain):
        root.run("install", "--disablerepo=main-repo", *map(str, earlier))
    for day in (2, 3, 4, 5):
        publish(machine, day)
        assert refresh(machine) == set()
        assert machine.metadata_requests() == []
        if day in (3, 4):  # only the timer runs, so dnf does not write primary's cache again
            continue
        plain.run("makecache", "--refresh")
        expected_words = {
            "upgrade": f"owner{day}",
            "upgrade --security": f"app +noarch +{day}-1",
            f"upgrade --advisory TEST-plugin-{day}": f"plugin +noarch +{day}-1",
            "updateinfo list --security": f"TEST-app-{day}",
            "install steady": f"owner{day}",
            "install /opt/data/moving": f"owner{day}",
            "module install tools:old/common": f"tool +noarch +{10 + day}-1",
            "provides /opt/*": f"/opt/data/{day}/needed",
            "repoquery --requires --resolve app": f"owner{day}",
        }
        found = answers(machine.dnf, expected_words, gitmeta=True)
        assert found == answers(plain, expected_words, gitmeta=False)
        for text, pattern in zip(found, expected_words.values(), strict=True):
            assert re.search(pattern, text), text
        for ours, fresh in zip(caches(machine.dnf), caches(plain), strict=True):
            assert dump(ours)[1:] == dump(fresh)[1:]  # the first part is repomd.xml's
