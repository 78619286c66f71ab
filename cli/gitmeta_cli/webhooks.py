"""The command that sends waiting events to the webhooks, and its use by other commands."""

import contextlib
import functools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from gitmeta_cli.options import Command, data_paths, pass_data
from gitmeta_cli.output import report_error
from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs.webhooks import Webhook, webhooks


@click.command("webhooks")
@click.option("--dry-run", is_flag=True, help="Count the waiting events, and send nothing.")
@pass_data
def webhooks_command(data: Data, dry_run: bool) -> None:
    """Send the events that the webhooks have not accepted yet.

    `serve` and `sync --watch` do this by themselves.
    """
    if not data.settings.webhooks:
        raise GitmetaError("the settings have no [[webhooks]]")
    with ThreadPoolExecutor() as pool:  # one slow receiver does not hold up the others
        worked = list(pool.map(functools.partial(_send, dry_run=dry_run), webhooks(data)))
    if not all(worked):
        sys.exit(1)


def _send(webhook: Webhook, dry_run: bool) -> bool:
    try:
        if dry_run:
            click.echo(f"{webhook.name}: {len(webhook.pending())} waiting")
        else:
            with webhook.sole_sender():
                sent = sum(iter(webhook.send_pending, 0))  # more may happen meanwhile
            click.echo(f"{webhook.name}: {sent} sent")
    except BlockingIOError:
        click.echo(f"{webhook.name}: {len(webhook.pending())} waiting; another process is sending")
    except GitmetaError as error:
        report_error(f"{webhook.name}: {error}; {len(webhook.pending())} waiting")
        return False
    return True


def announcing(command: Command) -> Command:
    """Have the webhooks told of what a command did, without the command waiting for them.

    It goes below `pass_data`.
    """

    @functools.wraps(command)
    def with_webhooks(data: Data, *args: Any, **kwargs: Any) -> Any:
        for webhook in webhooks(data):
            with contextlib.suppress(OSError):
                webhook.begin()
        try:
            return command(data, *args, **kwargs)
        finally:
            if any(map(_is_left_waiting, webhooks(data))):
                _send_in_background()

    return with_webhooks


def _is_left_waiting(webhook: Webhook) -> bool:
    """Whether the webhook has events to get, and no process that sends them."""
    with contextlib.suppress(OSError), webhook.sole_sender():
        return bool(webhook.pending())
    return False


def _send_in_background() -> None:
    folder, config = data_paths()
    program = [sys.executable, "-P", "-c", "from gitmeta_cli.main import main; main()"]
    options = [f"--data={folder}", *([f"--config={config}"] if config else [])]
    quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen([*program, "webhooks", *options], start_new_session=True, **quiet)


COMMANDS = [webhooks_command]
