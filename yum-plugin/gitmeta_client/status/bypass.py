"""The installed programs that use dnf's repositories, and load no gitmeta plugin."""

from pathlib import Path
from typing import List

from gitmeta_client.status.machine import Machine

_DNF4_PLUGIN = "usr/lib*/python3*/*-packages/dnf-plugins/gitmeta.py"
_DNF5_PLUGIN = "etc/dnf/libdnf5-plugins/gitmeta.conf"
_ON_PACKAGEKIT = {
    "Cockpit": "usr/share/cockpit/packagekit",
    "GNOME Software": "usr/bin/gnome-software",
}


def bypassing_programs(machine: Machine) -> List[str]:
    """Name those that follow upstream whatever a gitmeta= line or gitmeta.conf says."""

    def has(*patterns: str) -> bool:
        return any(any(machine.root.glob(pattern)) for pattern in patterns)

    has_packagekit = has("usr/libexec/packagekitd", "usr/bin/pkcon")
    loads_dnf5_plugin = has(_DNF5_PLUGIN) and machine.loads_plugins
    is_on_dnf5 = has("usr/lib*/packagekit-backend/*dnf5*", "usr/lib/*/packagekit-backend/*dnf5*")
    packagekit_bypasses = not (is_on_dnf5 and loads_dnf5_plugin)
    found = {
        "PackageKit": has_packagekit and packagekit_bypasses,
        **{name: has(path) and packagekit_bypasses for name, path in _ON_PACKAGEKIT.items()},
        "microdnf": _is_own_program(machine.root / "usr/bin/microdnf"),
        "rhsmcertd": has("usr/bin/rhsmcertd"),
        "rpm-ostree": has("usr/bin/rpm-ostree"),
        "dnf 4": has("usr/bin/dnf-3") and not (has(_DNF4_PLUGIN) and machine.loads_plugins),
        "dnf5": has("usr/bin/dnf5") and not loads_dnf5_plugin,
    }
    return [name for name, is_found in found.items() if is_found]


def _is_own_program(path: Path) -> bool:
    """Where dnf5 has replaced microdnf, that name is a link to it."""
    return path.is_file() and not path.is_symlink()
