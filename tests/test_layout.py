"""Imports run one way, and the names that the docs call public exist."""

import ast
import configparser
import importlib
import re
import sys
from collections import Counter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
MAY_IMPORT = {
    "format": {"gitmeta_format"},
    "yum-plugin": {"gitmeta_format", "gitmeta_client", "dnf"},
    "mirror": {"gitmeta_format", "gitmeta_mirror"},
    "service": {"gitmeta_format", "gitmeta_mirror", "gitmeta_service"},
}
# The parts of a package, from the top down. A part may import only those on lower lines.
LAYERS = {
    "mirror/gitmeta_mirror": """
        sync selectors export
        jobs
        slices
        fleet
        audit
        solver
        smart
        repos
        history
        static
        fetch
        data
        store
        rpm
        settings
        dates progress
    """,
    "yum-plugin/gitmeta_client": """
        __main__
        cli
        status
        dnf4 dnf5 zypper yum3
        host
        exact
        pull
        checks writing accounts
        transport
        outcome
        solv
        cache
        request
        trust
        source keys network
    """,
}
MOST_MODULES_IN_A_FOLDER = 25


def imported(path):
    """The full names that a file imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports(folder):
    paths = (CHECKOUT / folder).rglob("*.py")
    packages = {name.split(".")[0] for path in paths for name in imported(path)}
    packages -= sys.stdlib_module_names
    if folder in ("mirror", "service"):  # only these may use libraries
        packages = {name for name in packages if name.startswith("gitmeta")}
    assert packages - {"yum"} == MAY_IMPORT[folder]


def test_every_library_that_is_imported_is_required():
    """The tests' own environment has more, so a missing requirement would not show otherwise."""
    project = configparser.ConfigParser()
    project.read(CHECKOUT / "setup.cfg")
    required = set(re.findall(r"([\w-]+)>=", project["options"]["install_requires"].lower()))
    required = {name.replace("_", "-") for name in required}
    names = {name for path in CHECKOUT.glob("*/gitmeta_*/**/*.py") for name in imported(path)}
    libraries = {name.split(".")[0] for name in names} - {*sys.stdlib_module_names, "pydantic_core"}
    makers = packages_distributions()
    assert [
        name
        for name in sorted(libraries)
        if not name.startswith("gitmeta_")
        and not required & {maker.lower().replace("_", "-") for maker in makers.get(name, ())}
    ] == []


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_run_downwards_within_a_package(folder):
    root, lines = CHECKOUT / folder, LAYERS[folder].splitlines()
    depth = {part: number for number, line in enumerate(lines) for part in line.split()}
    upwards = []
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        part = path.relative_to(root).parts[0].removesuffix(".py")
        assert part in depth, f"give {part} a line in LAYERS"
        targets = {
            name.split(".")[1] for name in imported(path) if name.startswith(f"{root.name}.")
        }
        upwards += [f"{path.name}: {to}" for to in targets - {part} if depth[to] <= depth[part]]
    assert upwards == []


def test_every_folder_is_a_package_and_small_enough_to_survey():
    for folder in {path.parent for path in CHECKOUT.glob("*/gitmeta_*/**/*.py")}:
        assert (folder / "__init__.py").exists(), folder
        assert len(list(folder.glob("[!_]*.py"))) <= MOST_MODULES_IN_A_FOLDER, folder


def test_public_names():
    manual = (CHECKOUT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(gitmeta_\w+\.\w+)` \| ((?:`\w+`(?:, )?)+)", manual, re.MULTILINE)
    assert len(rows) > 10
    for module, names in rows:
        assert set(re.findall(r"\w+", names)) <= set(dir(importlib.import_module(module)))


@pytest.mark.parametrize("side", ["format mirror service cli", "format yum-plugin/gitmeta_client"])
def test_a_class_name_has_one_meaning(side):
    paths = (path for folder in side.split() for path in (CHECKOUT / folder).rglob("*.py"))
    names = Counter(
        name for path in paths for name in re.findall(r"^class _?(\w+)", path.read_text(), re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []
