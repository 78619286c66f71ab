"""dnf's variables, such as $basearch, in .repo files and in the URLs of a mirror list."""

import platform
import re
from collections.abc import Mapping

_ARCHITECTURES = re.compile(
    r"(?<![a-z0-9])(x86_64(?:_v[2-4])?|aarch64|ppc64le|ppc64|s390x|riscv64|i386|armhfp)(?![a-z0-9])"
)


def with_derived(variables: Mapping[str, str]) -> dict[str, str]:
    """Add the variables that dnf works out from $releasever and $basearch."""
    derived: dict[str, str] = {}
    if "releasever" in variables:
        major, _, minor = variables["releasever"].partition(".")
        derived |= {"releasever_major": major, "releasever_minor": minor}
    if "basearch" in variables:
        derived["arch"] = variables["basearch"]
    return derived | dict(variables)


def guess_basearch(*names: str) -> str:
    """Return the first architecture in `names`, or else this machine's, which dnf would use."""
    found = _ARCHITECTURES.search(" ".join(names))
    return found[1] if found else platform.machine()


def with_basearch(name: str) -> str:
    """Put $basearch for the architecture in a name, unless dnf would read on past its end."""
    found = _ARCHITECTURES.search(name)
    if not found or name.startswith("_", found.end()):
        return name
    return f"{name[: found.start()]}$basearch{name[found.end() :]}"


def basearch_of(channel: str) -> str:
    """Return the architecture that a channel is named for; nothing if it is for all."""
    return guess_basearch(channel) if with_basearch(channel) != channel else ""


def undefined_variable(expanded: str) -> str | None:
    """Return the name of a variable that is still in a text after its expansion."""
    found = re.search(r"\${?(\w+)", expanded)
    return found[1] if found else None
