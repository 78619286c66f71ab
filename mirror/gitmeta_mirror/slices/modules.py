"""The modules that decide which of a slice's packages a machine sees."""

import fnmatch
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TypedDict

from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.rpm.modules import read_documents, read_modules
from gitmeta_mirror.solver.loading import Loader


class _ModuleOutline(TypedDict):
    """As much of one document of modules.yaml as is needed here. YAML is slow to parse."""

    name: str
    stream: str
    is_defaults: bool
    packages: list[str]
    requires: list[str]
    profiles: dict[str, list[str]]


class SliceModules:
    """The modules that a slice takes.

    A module comes with all its documents, so that dnf chooses the same streams and contexts.
    """

    def __init__(self, loader: Loader, trees: Mapping[str, SnapshotTree]) -> None:
        self._trees = {name: tree for name, tree in trees.items() if tree.folder_id("modules")}
        self._by_channel = {
            name: loader.table(
                f"modules-{tree.folder_id('modules')}", functools.partial(_summaries, name, tree)
            )
            for name, tree in self._trees.items()
        }
        self.all = [summary for each in self._by_channel.values() for summary in each]
        self._taken: set[str] = set()

    def take(self, text: str) -> set[str] | None:
        """Take NAME[:STREAM][/PROFILE], and return its packages; None if there is no such one."""
        module, _, profile = text.partition("/")
        name, stream, *_ = [*module.split(":"), ""]
        found = [
            each
            for each in self.all
            if fnmatch.fnmatchcase(each["name"], name) and not each["is_defaults"]
            if fnmatch.fnmatchcase(each["stream"], stream or "*")
            and (not profile or fnmatch.filter(each["profiles"], profile))
        ]
        self._taken.update(each["name"] for each in found)
        profiles = (pair for each in found for pair in each["profiles"].items())
        lists = (rpms for key, rpms in profiles if fnmatch.fnmatchcase(key, profile or "*"))
        return set().union(*lists) if found else None

    def take_deciding(self, matters: Callable[[str], bool]) -> None:
        """Take each module that shows or hides a name that matters, and those that it depends on.

        A module with a default stream enables what it requires, and so counts for that.
        """
        taken = self._taken
        taken.update(each["name"] for each in self.all if any(map(matters, each["packages"])))
        defaults = {each["name"] for each in self.all if each["is_defaults"] and each["stream"]}
        edges = {(each["name"], other) for each in self.all for other in each["requires"]}
        edges |= {(other, name) for name, other in edges if name in defaults}
        while more := {other for name, other in edges if name in taken} - taken:
            taken |= more

    def documents(self, channel: str) -> Iterator[bytes]:
        """Return the documents of the modules that were taken, in upstream's order."""
        if self._taken and channel in self._trees:
            pairs = zip(
                self._by_channel[channel], read_documents(self._trees[channel]), strict=True
            )
            yield from (text for summary, text in pairs if summary["name"] in self._taken)


def _summaries(channel: str, tree: SnapshotTree) -> list[_ModuleOutline]:
    return [
        _ModuleOutline(
            name=module.name,
            stream=module.stream,
            is_defaults=module.is_defaults,
            packages=sorted(module.names),
            requires=sorted(module.requires),
            profiles=dict(module.profiles),
        )
        for module in read_modules(channel, tree)
    ]
