"""The form in which the C++ plugin and the client talk. dnf5/record.hpp is its twin.

Each field is `name=value` and a NUL, and one more NUL ends a record. A list repeats its name.
"""

import os
from typing import Dict, Iterable, List


class Fields(Dict[str, List[str]]):
    def __missing__(self, name: str) -> List[str]:
        return []

    def text(self, name: str) -> str:
        """Return the first value of a field, or an empty string."""
        return next(iter(self[name]), "")

    def flag(self, name: str) -> bool:
        return self.text(name) == "1"


def parse_records(data: bytes) -> List[Fields]:
    records = [Fields()]
    for field in os.fsdecode(data).split("\0")[:-1]:
        name, _, value = field.partition("=")
        if field:
            records[-1].setdefault(name, []).append(value)
        else:
            records.append(Fields())
    return records[:-1]


def render_records(records: Iterable[Fields]) -> bytes:
    fields = []
    for record in records:
        fields += [f"{name}={value}" for name, values in record.items() for value in values]
        fields.append("")
    # A NUL within a value would start a field of its own.
    return os.fsencode("".join(field.replace("\0", "") + "\0" for field in fields))
