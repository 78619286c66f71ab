"""Making the files of a repomd.xml: plan, fetch the snapshot, compress, and remember."""

import contextlib
import functools
import time
from math import inf
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple

from gitmeta_client.exact.memory import Memory, Run
from gitmeta_client.exact.originals import Originals, file_name
from gitmeta_client.exact.plan import ASSUMED_BANDWIDTH, NO_SETTINGS, Plan, Planner
from gitmeta_client.exact.recipes import PLAIN, Content
from gitmeta_client.exact.remake import remake
from gitmeta_client.pull import Snapshot, fetched
from gitmeta_client.request import Request
from gitmeta_format.errors import GitmetaError
from gitmeta_format.repodata import joined
from gitmeta_format.repomd import Record, Repomd
from gitmeta_format.tree import VERBATIM, VIEWS, view_for


class Made(NamedTuple):
    records: List[Record]  # whose files were written
    declined: Dict[str, str]  # why the others were not, by type
    snapshot: str = ""  # empty if no source was asked
    fetched_bytes: int = 0

    @property
    def size(self) -> int:
        return sum(record.size or 0 for record in self.records)


class Maker:
    """Writes upstream's files into `target`. `old` has earlier ones, to learn and start from."""

    def __init__(self, request: Request, old: Originals, target: Path) -> None:
        self.memory = Memory(request.store)
        self._request = request
        self._old = old
        self._target = target

    def make_if_cheaper(
        self, repomd: Repomd, records: List[Record], bandwidth: float = 0, most_seconds: float = inf
    ) -> Made:
        """Make those files that it does not pay to download. `repomd` need not be verified.

        No source is asked unless some file is likely to come out right. A `bandwidth` of 0
        stands for the measured one. A file that would take over `most_seconds` is left alone.
        """
        bandwidth = bandwidth or self.memory.bandwidth or ASSUMED_BANDWIDTH
        with self._remembering(repomd):
            planner = Planner(repomd, self._old, self.memory, bandwidth, most_seconds)
            plan = planner.plan(records, self._request.limits)
            if not plan.jobs:
                return self._note(Made([], plan.declined))
            request = self._request._replace(types=tuple({job.content for job in plan.jobs}))
            with fetched(request, repomd, self._old.folder) as got:
                return self._carry_out(plan, got, request)

    def make_all(self, got: Snapshot, records: List[Record]) -> Made:
        """Make the files of a snapshot that is already fetched, however long that takes."""
        with self._remembering(got.tree.repomd):
            planner = Planner(got.tree.repomd, self._old, self.memory, None)
            return self._carry_out(planner.plan(records, self._request.limits), got, self._request)

    @contextlib.contextmanager
    def _remembering(self, repomd: Repomd) -> Iterator[None]:
        memory = self.memory
        memory.run = memory.run._replace(time=time.time(), error="")
        memory.declined = {k: why for k, why in memory.declined.items() if k in repomd.records}
        try:
            yield
        except GitmetaError as error:
            memory.run = memory.run._replace(error=str(error))
            raise
        finally:
            memory.save()

    def _carry_out(self, plan: Plan, got: Snapshot, request: Request) -> Made:
        memory, tree = self.memory, got.tree
        memory.run = Run(time.time(), got.source, got.id)
        memory.view = max(view_for(request.types), memory.view or VIEWS[0], key=VIEWS.index)
        memory.fetched_bytes += got.fetched_bytes
        made = Made([], dict(plan.declined), got.id, got.fetched_bytes)
        for record, type, recipes, seconds in plan.jobs:
            if type not in tree.types:
                made.declined[record.type] = "upstream lacked it when the snapshot was taken"
                continue
            is_original = type == record.type and tree.file(type).encoding == VERBATIM
            content = Content(functools.partial(joined, tree, type))
            path = self._target / str(file_name(record))
            finding = remake(record, content, [PLAIN] if is_original else recipes, path, seconds)
            if not is_original:
                memory.learn(record, finding)
            if finding:
                made.records.append(record)
            else:
                made.declined[record.type] = NO_SETTINGS
        return self._note(made)

    def _note(self, made: Made) -> Made:
        self.memory.made_bytes += made.size
        self.memory.declined.update(made.declined)
        for record in made.records:
            self.memory.declined.pop(record.type, None)
        return made
