"""Which rows of the index a snapshot lists, and by which rows two snapshots differ.

A snapshot of upstream's history is known by its sequence number; 0 lists nothing. Any other, such
as a curated one, gets a negative number, and is held in memory as its difference from a snapshot
of that history. A slice differs in nearly all, and so is held whole.
"""

import functools
import heapq
import itertools
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gitmeta_mirror.history.schema import TABLES, Row, Table
from gitmeta_mirror.rpm.records import changed_records
from gitmeta_mirror.store.release import Channel, Snapshot

Rows = list[tuple[Any, ...]]

_LISTED = "first <= :base AND :base < until"


@dataclass(frozen=True)
class _Pair:
    """Two snapshots. Their ids decide their content, whichever open repository reads it."""

    old: str | None
    new: str
    channel: Channel = field(compare=False)


@functools.lru_cache(maxsize=32)
def _changed_rows(pair: _Pair) -> list[tuple[Table, bool, Row]]:
    """Each row that only one of the two has, with its table and whether the new one has it."""
    channel = pair.channel
    old = channel.tree(channel.snapshot(pair.old)) if pair.old else None
    new = channel.tree(channel.snapshot(pair.new))
    return [
        (table, is_new, row)
        for table in TABLES
        for is_new, record in changed_records(old, new, table.type)
        if (row := table.parse(record))
    ]


class Listings:
    def __init__(self, db: sqlite3.Connection, channel: Channel) -> None:
        self._db = db
        self._channel = channel
        self._numbers: dict[str, int] = {}
        self._sequences: dict[int, int] = {}
        self._bases: dict[int, int] = {}
        self._touched: dict[tuple[int, Table], set[str]] = {}

    def number(self, snapshot: Snapshot) -> int:
        """The number by which the other methods know the snapshot, while the index is open."""
        sql = "SELECT sequence, id, packages FROM snapshots WHERE sequence <= ? ORDER BY 1 DESC"
        found = self._db.execute(f"{sql} LIMIT 1", (snapshot.sequence,)).fetchone()
        base, base_id, packages = found or (0, None, 0)
        if base_id == snapshot.id:
            return snapshot.sequence
        if snapshot.id not in self._numbers:
            at = self._numbers[snapshot.id] = -1 - len(self._numbers)
            self._sequences[at] = base
            base, base_id = (0, None) if snapshot.packages < packages / 2 else (base, base_id)
            self._bases[at] = base
            self._overlay(at, _changed_rows(_Pair(base_id, snapshot.id, self._channel)))
        return self._numbers[snapshot.id]

    def base(self, at: int) -> int:
        """The sequence number of the snapshot, or of the one that it is based on."""
        return self._sequences.get(at, at)

    def _held_against(self, at: int) -> int:
        return self._bases.get(at, at)

    def _overlay(self, at: int, changed: list[tuple[Table, bool, Row]]) -> None:
        for table in TABLES:
            columns = ", ".join(table.columns)
            self._db.execute(f"CREATE TEMP TABLE IF NOT EXISTS extra_{table.name} ({columns}, at)")
            self._db.execute(f"CREATE TEMP TABLE IF NOT EXISTS hidden_{table.name} (row, at)")
            self._touched[at, table] = set()
        for table, is_new, row in changed:
            self._touched[at, table].add(row[table.identity[0]])
            if is_new:
                marks = ", ".join(f":{column}" for column in table.columns)
                sql = f"INSERT INTO extra_{table.name} VALUES ({marks}, :at)"
            else:
                sql = f"""
                    INSERT INTO hidden_{table.name}
                    SELECT row, :at FROM {table.name} INDEXED BY {table.name}_identity
                    WHERE {table.same_row}
                """
            self._db.execute(sql, row | {"at": at})

    def rows(
        self, table: Table, at: int, where: str, by: str, order: str = "", **values: object
    ) -> Iterator[tuple[Any, ...]]:
        """The rows that the snapshot lists and that meet `where`, found through the index `by`."""
        name, select = table.name, f"SELECT {', '.join(table.columns)}"
        sql = f"{select} FROM {name} INDEXED BY {name}_{by} WHERE {_LISTED} AND {where}"
        if at < 0:
            sql += f" AND row NOT IN (SELECT row FROM hidden_{name} WHERE at = :at)"
            sql += f" UNION ALL {select} FROM extra_{name} WHERE at = :at AND {where}"
        sql += order and f" ORDER BY {order}"
        return self._db.execute(sql, values | {"at": at, "base": self._held_against(at)})

    def differing(
        self, table: Table, by: str, old: int, new: int, start: str
    ) -> Iterator[tuple[str, Rows, Rows]]:
        """Each name from `start` on that may differ, with rows that `old` and that `new` lists.

        Rows that both list may be left out. `by` is the index that finds a name.
        """
        touched = {name for at in (old, new) for name in self._touched.get((at, table), ())}

        def named(at: int, name: str) -> Rows:
            return list(self.rows(table, at, f"{table.identity[0]} = :name", by, name=name))

        upstream = self._between(table, self._held_against(old), self._held_against(new), start)
        return heapq.merge(
            (group for group in upstream if group[0] not in touched),
            (
                (name, named(old, name), named(new, name))
                for name in sorted(touched)
                if name >= start
            ),
            key=lambda group: group[0],
        )

    def _between(
        self, table: Table, old: int, new: int, start: str
    ) -> Iterator[tuple[str, Rows, Rows]]:
        """Only rows whose run starts or ends between the two sequence numbers are looked at."""
        same = " AND ".join(f"twin.{key} = one.{key}" for key in table.identity)

        def side(edge: str, here: str, there: str) -> str:
            return f"""
                SELECT {", ".join(table.columns)}, {here}
                FROM {table.name} AS one INDEXED BY {table.name}_{edge}
                WHERE {edge} > :low AND {edge} <= :high AND first <= {here} AND {here} < until
                AND {table.identity[0]} >= :start AND NOT EXISTS (
                    SELECT 1 FROM {table.name} AS twin INDEXED BY {table.name}_identity
                    WHERE {same} AND twin.first <= {there} AND {there} < twin.until
                )
            """

        sql = f"{side('until', ':low', ':high')} UNION ALL {side('first', ':high', ':low')}"
        values = {"low": min(old, new), "high": max(old, new), "start": start}
        rows = self._db.execute(f"{sql} ORDER BY 1, 2", values)
        for name, group in itertools.groupby(rows, lambda row: row[0]):
            sides: dict[int, Rows] = {old: [], new: []}
            for row in group:
                sides[row[-1]].append(row[:-1])
            yield name, sides[old], sides[new]
