"""A curation: what is to be taken from the donor into the base, and what is to leave the base."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from gitmeta_mirror.fleet.catalogue import Catalogue, Rpm
from gitmeta_mirror.fleet.dependencies import Dependencies
from gitmeta_mirror.fleet.modules import Module
from gitmeta_mirror.fleet.pieces import record_key


class Curation:
    """Each package and module is noted with the reason why it comes or goes."""

    def __init__(self, catalogue: Catalogue, accepted: Collection[Rpm]) -> None:
        self.catalogue = catalogue
        self.dependencies = Dependencies(catalogue, accepted)
        self.added: dict[Rpm, str] = {}
        self.removed: dict[Rpm, str] = {}
        self.outdated: set[Rpm] = set()  # still listed, but an upgrade leaves them behind
        self.added_modules: dict[Module, str] = {}
        self.removed_modules: dict[Module, str] = {}
        self.advisories: dict[str, list[bytes]] = defaultdict(list)  # records to add, by channel

    def has(self, rpm: Rpm) -> bool:
        return rpm in self.added or (rpm.in_base and rpm not in self.removed)

    def has_module(self, module: Module) -> bool:
        in_base = module in self.catalogue.base_modules and module not in self.removed_modules
        return in_base or module in self.added_modules

    def usable(self) -> set[Rpm]:
        """The packages that an upgraded machine can have."""
        return set(filter(self.has, self.catalogue.rpms)) - self.outdated

    def broken(self) -> dict[Rpm, str]:
        """The packages that could be installed from the base, or are new, and now cannot be."""
        after = self.usable()
        before = {rpm for rpm in self.catalogue.rpms if rpm.in_base}
        # What needs a version that was not the newest even before has not been broken now.
        before -= {rpm for rpm in self.outdated if not self._is_newest(rpm, before)}
        at_risk = self.dependencies.at_risk(before, after) | (after & self.added.keys())
        suspects = sorted((rpm for rpm in at_risk if self._is_newest(rpm, after)), key=str)
        solutions = self.dependencies.solve(suspects, after)
        failing = {rpm: found.problem for rpm, found in solutions.items() if found.problem}
        earlier = self.dependencies.solve((rpm for rpm in failing if rpm in before), before)
        return {r: why for r, why in failing.items() if r not in earlier or not earlier[r].problem}

    def _is_newest(self, rpm: Rpm, among: Collection[Rpm]) -> bool:
        return not any(o in among and o.is_newer(rpm) for o in self.catalogue.versions(rpm))

    def changed_channels(self) -> set[str]:
        changes: list[Rpm | Module] = [
            *self.added,
            *self.removed,
            *self.added_modules,
            *self.removed_modules,
        ]
        channels = {change.channel for change in changes}
        return channels | {channel for channel, records in self.advisories.items() if records}

    def lines(self) -> Iterator[str]:
        """One line for each change, channel by channel."""
        for channel in sorted(self.changed_channels()):
            ids = (record_key("updateinfo", record) for record in self.advisories[channel])
            yield from (f"{channel}: + advisory {id}" for id in dict.fromkeys(ids))
            for sign, modules, rpms in (
                ("+", self.added_modules, self.added),
                ("-", self.removed_modules, self.removed),
            ):
                changes: list[tuple[Rpm | Module, str]] = [*modules.items(), *rpms.items()]
                texts = (f"{what} ({why})" for what, why in changes if what.channel == channel)
                yield from (f"{channel}: {sign} {text}" for text in sorted(texts))
