"""Finding the records of an image's packages that upstream has since replaced or dropped.

`rpm -qa` does not say what they need, and that decides what an upgrade does with them.
"""

from collections.abc import Collection, Iterator

from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.rpm.pieces import record_key
from gitmeta_mirror.solver.loading import Loader
from gitmeta_mirror.store.release import Channel

_MOST_SNAPSHOTS = 16  # of one channel; most images were built from one or two


def past_records(
    loader: Loader, channel: Channel, installed: Collection[tuple[str, str]]
) -> Iterator[bytes]:
    """The record of each of these packages that the channel ever listed, from few snapshots."""
    if not installed:
        return
    newest = channel.latest.sequence  # before the index is opened, so that it has this one
    with current_index(channel) as index:
        runs = {
            (name, rest): (run, package.pkgid.lower())
            for name, rest in installed
            for package, run in index.runs_of(name)
            if f"{package.version}-{package.release}.{package.arch}" == rest and run[0] <= newest
        }
        for _ in range(_MOST_SNAPSHOTS if runs else 0):
            at = min(newest, *(run[-1] for run, _ in runs.values()))
            there = {key: runs.pop(key)[1] for key in list(runs) if at in runs[key][0]}
            tree = channel.tree(channel.snapshot(index.entry(at).id))
            records = loader.records_naming(tree, "primary", {name for name, _ in there})
            yield from (r for r in records if record_key("primary", r) in there.values())
            if not runs:
                break
