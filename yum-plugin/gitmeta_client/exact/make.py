"""Making the files of a repomd.xml: plan, fetch the snapshot, compress, and remember."""

import contextlib
import functools
import time
from math import inf
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional

from gitmeta_client.cache.output import Output, read_held
from gitmeta_client.cache.store import Store
from gitmeta_client.exact.memory import learn
from gitmeta_client.exact.originals import Originals, file_name
from gitmeta_client.exact.plan import ASSUMED_BANDWIDTH, NO_SETTINGS, Plan, Planner
from gitmeta_client.exact.recipes import PLAIN, Content
from gitmeta_client.exact.remake import remake
from gitmeta_client.pull import run_stages
from gitmeta_client.request import Request
from gitmeta_client.transport.connections import Connections
from gitmeta_client.transport.finder import Finder
from gitmeta_format.errors import BadData
from gitmeta_format.repodata import joined
from gitmeta_format.repomd import Record, Repomd
from gitmeta_format.tree import VERBATIM, SnapshotTree


class Made(NamedTuple):
    records: List[Record]  # whose files were written
    declined: Dict[str, str]  # why the others were not, by type

    @property
    def size(self) -> int:
        return sum(record.size or 0 for record in self.records)


class Maker:
    """Writes upstream's files into `target`. `old` has earlier ones, to learn and start from."""

    def __init__(self, request: Request, store: Store, old: Originals, target: Path) -> None:
        self._request, self._store, self._old, self._target = request, store, old, target
        self._state = store.state
        self._state.made_at = time.time()
        self.snapshot, self.fetched_bytes = "", 0  # as they stay if no source is asked

    def fetch(self, request: Request, repomd: Optional[Repomd] = None) -> SnapshotTree:
        """Get the snapshot that has this repomd.xml, or else the current one, into the store."""
        seed = read_held(Output(self._old.folder, self._old.folder))
        with contextlib.closing(Connections()) as connections:
            finder = Finder(request, self._store, seed, {}, connections)
            finder.upstream.assume(repomd)
            outcome = run_stages(request, self._store, finder, seed, writes=False)
        self.fetched_bytes = finder.wire_bytes
        self._state.fetched_bytes += finder.wire_bytes
        if outcome.problem:
            raise outcome.problem
        assert outcome.tree and outcome.commit and outcome.pointer
        self.snapshot, self._state.server_checked = outcome.commit.snapshot, outcome.pointer.checked
        return outcome.tree

    def make_if_cheaper(
        self, repomd: Repomd, records: List[Record], bandwidth: float = 0, most_seconds: float = inf
    ) -> Made:
        """Make those files that it does not pay to download. `repomd` need not be verified.

        No source is asked unless some file is likely to come out right. A `bandwidth` of 0
        stands for the measured one. A file that would take over `most_seconds` is left alone.
        """
        bandwidth = bandwidth or self._state.bandwidth or ASSUMED_BANDWIDTH
        planner = Planner(repomd, self._old, self._store, bandwidth, most_seconds)
        plan = planner.plan(records, self._request.limits)
        if not plan.jobs:
            return self._note(Made([], plan.declined), repomd)
        types = tuple({job.content for job in plan.jobs})
        tree = self.fetch(self._request._replace(types=types, trust=False), repomd)
        return self._carry_out(plan, tree)

    def make_all(self, tree: SnapshotTree, records: List[Record]) -> Made:
        """Make the files of a snapshot that is already fetched, however long that takes."""
        planner = Planner(tree.repomd, self._old, self._store, None)
        return self._carry_out(planner.plan(records, self._request.limits), tree)

    def _carry_out(self, plan: Plan, tree: SnapshotTree) -> Made:
        made = Made([], dict(plan.declined))
        for record, type, recipes, seconds in plan.jobs:
            if type not in tree.types:
                made.declined[record.type] = "upstream lacked it when the snapshot was taken"
                continue
            is_original = type == record.type and tree.file(type).encoding == VERBATIM
            content = Content(functools.partial(joined, tree, type))
            path = self._target / str(file_name(record))
            try:
                finding = remake(
                    record, content, [PLAIN] if is_original else recipes, path, seconds
                )
            except BadData:  # only now have the shards been compared with upstream's checksum
                self._store.wipe()
                raise
            if not is_original:
                learn(self._state, record, finding)
            if finding:
                made.records.append(record)
            else:
                made.declined[record.type] = NO_SETTINGS
        return self._note(made, tree.repomd)

    def _note(self, made: Made, repomd: Repomd) -> Made:
        state, others = self._state, set(repomd.records) - {each.type for each in made.records}
        state.full_bytes += made.size
        declined = {**state.declined, **made.declined}
        state.declined = {type: reason for type, reason in declined.items() if type in others}
        return made
