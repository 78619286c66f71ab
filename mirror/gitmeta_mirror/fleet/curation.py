"""A curation: what is to be taken from the donor into the base, and what is to leave the base."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gitmeta_mirror.rpm.pieces import record_key
from gitmeta_mirror.solver.catalogue import Catalogue, Item
from gitmeta_mirror.solver.dependencies import Dependencies
from gitmeta_mirror.solver.views import Listing


@dataclass
class Curation:
    """The records to add to some snapshots, and to remove from them.

    Each package and module document is noted with the reason why it comes or goes.
    """

    dependencies: Dependencies
    added: dict[Item, str] = field(default_factory=dict)
    removed: dict[Item, str] = field(default_factory=dict)
    # The records of updateinfo to add, by channel.
    advisories: dict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))

    @property
    def catalogue(self) -> Catalogue:
        return self.dependencies.catalogue

    def has(self, item: Item) -> bool:
        return item in self.added or (item in self.catalogue.in_base and item not in self.removed)

    def listing(self) -> Listing:
        items = self.catalogue.in_base.difference(self.removed).union(self.added)
        return Listing(self.dependencies, items)

    def copy(self) -> "Curation":
        """Return a copy with packages and modules of its own. The advisories stay shared."""
        return replace(self, added=dict(self.added), removed=dict(self.removed))

    def changed_channels(self) -> set[str]:
        channels = {item.channel for item in (*self.added, *self.removed)}
        return channels | {channel for channel, records in self.advisories.items() if records}

    def lines(self) -> Iterator[str]:
        """One line for each change, channel by channel."""
        for channel in sorted(self.changed_channels()):
            ids = (record_key("updateinfo", record) for record in self.advisories[channel])
            yield from (f"{channel}: + advisory {id}" for id in dict.fromkeys(ids))
            for sign, items in (("+", self.added), ("-", self.removed)):
                texts = (
                    f"{item} ({why})" for item, why in items.items() if item.channel == channel
                )
                yield from (f"{channel}: {sign} {text}" for text in sorted(texts))
