"""Print, as JSON, all that a program may rely on. It runs on the released code and on today's."""

import dataclasses
import importlib
import inspect
import json
import re
import sys
import tempfile
from pathlib import Path

from gitmeta_cli.main import gitmeta
from gitmeta_mirror.data import open_data
from gitmeta_service.app import create_app

# What the signatures of the public names take or give.
NEEDED_BY_SIGNATURES = {
    "gitmeta_client.keys": ["Keys"],
    "gitmeta_client.network": ["Network"],
    "gitmeta_client.source": ["Source"],
    "gitmeta_format.checksum": ["Checksum"],
    "gitmeta_format.limits": ["Limits"],
    "gitmeta_mirror.data": ["Data"],
    "gitmeta_mirror.store": ["Channel", "Snapshot"],
}


def flags(command, path):
    for parameter in command.params:
        yield from (f"{path} {name}" for name in parameter.opts if name.startswith("-"))
        yield from (f"{path} {name}" for name in parameter.secondary_opts)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(subcommand, f"{path} {name}")


def routes():
    with tempfile.TemporaryDirectory() as folder:
        rules = create_app(open_data(Path(folder))).url_map.iter_rules()
    for rule in rules:
        yield from (f"{method} {re.sub('<[^>]*>', '*', rule.rule)}" for method in rule.methods)


def python_names(manual):
    rows = re.findall(r"^\| `(gitmeta_\w+\.\w+)` \| ((?:`\w+`(?:, )?)+)", manual, re.MULTILINE)
    listed = [(module, re.findall(r"\w+", names)) for module, names in rows]
    for module, names in [*listed, *NEEDED_BY_SIGNATURES.items()]:
        for name in names:
            yield from uses(f"{module}.{name}", getattr(importlib.import_module(module), name))


def uses(name, value):
    """The ways to use a name: its parameters by place and by name, and its attributes."""
    yield name
    if inspect.isclass(value) and issubclass(value, Exception):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__)
        return
    for place, parameter in enumerate(inspect.signature(value).parameters.values()):
        yield f"{name} takes {parameter.name} at {place}"
        if parameter.default is not parameter.empty:
            yield f"{name} can do without {parameter.name}"
        else:
            yield f"{name} needs {parameter.name}"
    if inspect.isclass(value):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        members = [*vars(value), *(field.name for field in fields)]
        yield from (f"{name} has {member}" for member in members if not member.startswith("_"))


if __name__ == "__main__":
    manual = Path(sys.argv[1]).read_text()
    json.dump([*flags(gitmeta, "gitmeta"), *routes(), *python_names(manual)], sys.stdout)
