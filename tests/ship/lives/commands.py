"""The commands of a machine's life, picked at random."""

from tests.ship.lives.upstream import GROUPS, MODULE, NAMES, STREAMS, VERSIONS, VIRTUAL

_QUERIES = [
    "repoquery",
    "repoquery --file /usr/share/{name}/v{version}",
    "repoquery --list {name}",
    "repoquery --changelogs {name}",
    "repoquery --location {name}",
    "repoquery --whatprovides {virtual}",
    "repoquery --whatrequires {name}",
    "repoquery --recommends {name}",
    "repoquery --requires {name}",
    "repoquery --upgrades",
    "provides /usr/share/{name}/data",
    "list",
    "list --showduplicates {name}",
    "info {name}",
    "search quick",
    "check-update",
    "check-update --security",
    "updateinfo list --all",
    "updateinfo info --all TEST-{name}-{version}",
    "group list",
    "group info {group}",
    "module list",
    "repolist",
    "makecache",
    "--assumeno install {name} {virtual}",
]
_CHANGES = [
    *["install {name}"] * 4,
    "install {name}-{version}",
    "install {virtual}",
    "install /usr/share/{name}/data",
    "install @{group}",
    *["upgrade"] * 2,
    "upgrade --security",
    "upgrade --advisory=TEST-{name}-{version}",
    "distro-sync",
    "downgrade {name}",
    *["remove {name} {other} p0 p1"] * 4,
    "module enable {module}:{stream}",
    "module reset {module}",
]
_CLEANS = ["clean all", "clean metadata", "clean dbcache", "clean expire-cache", "clean packages"]
_FLAGS = [
    *["--refresh"] * 5,
    *["-C"] * 3,
    "--repo=base",
    "--disablerepo=base",
    "--setopt=install_weak_deps=0",
    "--setopt=*.metadata_expire=0",
    "--setopt=*.metadata_expire=-1",
    "--nobest",
    "--exclude=p3",
]


def pick_command(pick):
    """Return the arguments of one run of dnf, and whether it may change what is installed."""
    kind = pick.choices([_QUERIES, _CHANGES, _CLEANS], [13, 6, 1])[0]
    line = pick.choice(kind).format(
        name=pick.choice(NAMES),
        other=pick.choice(NAMES),
        version=pick.choice(VERSIONS),
        virtual=pick.choice(VIRTUAL),
        group=pick.choice(GROUPS),
        module=MODULE,
        stream=pick.choice(STREAMS),
    )
    flags = [] if kind is _CLEANS else [pick.choice(_FLAGS)] * (pick.random() < 0.55)
    return [*flags, *["-y"] * ("--assumeno" not in line), *line.split()], kind is _CHANGES
