"""Imports run one way, and the names that the docs call public exist."""

import ast
import importlib
import re
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
MAY_IMPORT = {
    "format": {"gitmeta_format"},
    "yum-plugin": {"gitmeta_format", "gitmeta_client", "dnf"},
    "mirror": {"gitmeta_format", "gitmeta_mirror"},
    "service": {"gitmeta_format", "gitmeta_mirror", "gitmeta_service"},
}


def imported(folder):
    for path in (CHECKOUT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports(folder):
    packages = {name.split(".")[0] for name in imported(folder)} - sys.stdlib_module_names
    if folder in ("mirror", "service"):  # only these may use libraries
        packages = {name for name in packages if name.startswith("gitmeta")}
    assert packages == MAY_IMPORT[folder]


def test_public_names():
    manual = (CHECKOUT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(gitmeta_\w+\.\w+)` \| ((?:`\w+`(?:, )?)+)", manual, re.MULTILINE)
    assert len(rows) > 10
    for module, names in rows:
        assert set(re.findall(r"\w+", names)) <= set(dir(importlib.import_module(module)))
