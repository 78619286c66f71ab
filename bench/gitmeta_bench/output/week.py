"""The bytes of a week, for people and for programs."""

from collections.abc import Iterator
from pathlib import Path

from gitmeta_bench.output.tables import Block, Table, markdown
from gitmeta_bench.results import Week, WeekDay


def write_week(week: Week, out: Path) -> None:
    (out / "week.json").write_text(week.model_dump_json(indent=1) + "\n")
    (out / "week.md").write_text(markdown("A week with dnf", blocks(week)))


def blocks(week: Week) -> Iterator[Block]:
    mirrors = week.metalink_mirrors
    upstream = f"a metalink of {mirrors} mirrors" if mirrors else "a baseurl"
    yield f"Input: {week.input.description}. Upstream: {upstream}."
    rows = [[_label(day), *_sizes(day)] for day in week.days] + [["in all", *_sizes(week)]]
    yield Table("Bytes on the wire", ["day", "plain dnf", "zchunk", "gitmeta"], rows)
    for name, size in (("Plain dnf", week.plain_bytes), ("zchunk", week.zchunk_bytes)):
        if size:
            yield f"{name} moves {size / week.gitmeta_bytes:.1f} times as many bytes as gitmeta."


def _label(day: WeekDay) -> str:
    notes = {"before the server's poll": day.before_poll, "gitmeta fell back": day.fell_back}
    return ", ".join([day.snapshot, *(note for note, applies in notes.items() if applies)])


def _sizes(part: Week | WeekDay) -> list[str]:
    sizes = part.plain_bytes, part.zchunk_bytes, part.gitmeta_bytes
    return ["not measured" if size is None else f"{size:,}" for size in sizes]
