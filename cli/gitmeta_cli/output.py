"""What commands print besides their results."""

import contextlib
import sys
from collections.abc import Iterator

import click

from gitmeta_format.text import printable
from gitmeta_mirror.progress import Progress, no_progress


def warn(message: object) -> None:
    click.echo(f"warning: {printable(message)}", err=True)


def report_error(message: object) -> None:
    click.echo(f"error: {printable(message)}", err=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """One line on a terminal, gone afterwards; nothing in a log."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:

        def show(what: str, done: int, total: int | None) -> None:
            if not bar.tasks or bar.tasks[0].description != printable(what):
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(printable(what), total=total)
            bar.update(bar.task_ids[0], completed=done)

        yield show
