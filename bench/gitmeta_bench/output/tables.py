"""Text and tables that read the same on a terminal and in Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from gitmeta_format.text import printable


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # The columns after these hold figures, and align right.


Block = Table | str


def markdown(title: str, blocks: Iterable[Block]) -> str:
    parts = [f"# {title}"]
    for block in blocks:
        if isinstance(block, str):
            parts.append(printable(block))
            continue
        rule = ["---" if n < block.text_columns else "--:" for n in range(len(block.header))]
        lines = (f"| {' | '.join(row)} |" for row in [block.header, rule, *block.rows])
        parts += [f"## {block.title}", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"


def show(blocks: Iterable[Block]) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160  # A log has no edge, and a folded figure cannot be searched for.
    for block in blocks:
        if isinstance(block, str):
            console.print(printable(block))
            continue
        table = rich.table.Table(
            title=Text(block.title, "bold"), title_justify="left", box=rich.box.SIMPLE_HEAD
        )
        for number, name in enumerate(block.header):
            is_text = number < block.text_columns
            table.add_column(name, justify="left" if is_text else "right", overflow="fold")
        for row in block.rows:
            table.add_row(*row)
        console.print("", table)
