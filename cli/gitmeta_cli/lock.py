"""The commands that pin a build to exact snapshots, and that list what is kept for that."""

from pathlib import Path

import click

from gitmeta_cli.changing import local_user, run
from gitmeta_cli.history import show, whole
from gitmeta_cli.options import pass_data
from gitmeta_cli.output import warn
from gitmeta_cli.webhooks import announcing
from gitmeta_format.names import LATEST
from gitmeta_format.text import human_bytes, read_text
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.fleet import lockfile, locks, shapes
from gitmeta_mirror.fleet.operations import Lock
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.fleet.tag_reports import current_move
from gitmeta_mirror.slices.locking import commit_slice
from gitmeta_mirror.slices.request import SCRATCH, make_request, read_base

_EXPIRES = "Delete the lock after so long, as in 90d, or `never`."


@click.command("lock")
@click.argument("release")
@click.option("--at", metavar="SELECTOR", default=LATEST, show_default=True)
@click.option("--url", help="Where builds reach this server.  [default: server.url]")
@click.option("--channel", "channels", metavar="GLOB", multiple=True, help="Only these channels.")
@click.option("--install", metavar="NAME", multiple=True, help="Only what this install can need.")
@click.option("--arch", default="", help="With --install, only this architecture.")
@click.option("--base", metavar="NAME", help="The image to install into, as the settings name it.")
@click.option("--installed", type=Path, metavar="FILE", help="Or that image's `rpm -qa`.")
@click.option("--expires", metavar="DURATION", default="never", show_default=True, help=_EXPIRES)
@click.option("--no-packages", is_flag=True, help="Only print the file, and keep no RPMs.")
@click.option("--allow-incomplete", is_flag=True, help="Go ahead if some RPM cannot be kept.")
@click.option("-m", "--note", default="", help="What the lock is for.")
@pass_data
@announcing
def lock_command(
    data: Data,
    release: str,
    at: str,
    url: str | None,
    channels: tuple[str, ...],
    install: tuple[str, ...],
    arch: str,
    base: str | None,
    installed: Path | None,
    expires: str,
    no_packages: bool,
    allow_incomplete: bool,
    note: str,
) -> None:
    """Print a .repo file that names exact snapshots of RELEASE, and keep their RPMs."""
    is_slice = bool(install or arch or base or installed)
    until = locks.parse_expiry(expires, data.release(release))
    if is_slice and not (install or installed or base not in (None, SCRATCH)):
        raise click.UsageError("name what to install with --install")
    if base and installed:
        raise click.UsageError("give --base or --installed, and not both")
    if no_packages and (is_slice or until):
        raise click.UsageError("--no-packages makes no lock, so it goes with no slice or expiry")
    opened, url = data.release(release), lockfile.server_url(data, url)
    snapshots = lockfile.choose(opened, at, channels)
    if not no_packages:
        with data.using(release) as data, (opened := data.release(release)).writing():
            if is_slice:
                listed = read_base(data, opened.name, base) if base else None
                listed = read_text(installed) if installed else listed
                request = make_request(install, arch, (), listed)
                snapshots = commit_slice(data, opened, snapshots, request)
            options = MoveOptions(local_user(), note, require_packages=not allow_incomplete)
            run(data, release, Lock(lockfile.lock_name(snapshots), snapshots, until), options)
    if not is_slice and (mixed := lockfile.mixed_architectures(snapshots)):
        warn(f"dnf would take noarch packages from all of {', '.join(mixed)}; use --channel")
    text = lockfile.render(data, opened, snapshots, url, not no_packages, by_basearch=is_slice)
    click.echo(text, nl=False)


@click.command("locks")
@click.argument("release")
@click.argument("lock", required=False)
@click.option("--expires", metavar="DURATION", help=_EXPIRES)
@click.option("--json", "as_json", is_flag=True, help="Print the REST API's JSON.")
@pass_data
@announcing
def locks_command(
    data: Data, release: str, lock: str | None, expires: str | None, as_json: bool
) -> None:
    """List the locks of RELEASE with the size of their RPMs, or set when LOCK expires."""
    if expires and not lock:
        raise click.UsageError("--expires needs a LOCK")
    if lock:
        options = MoveOptions(local_user(), current_move(data.release(release), lock).note)
        if expires:
            until = locks.parse_expiry(expires, data.release(release))
            run(data, release, locks.SetExpiry(lock, until), options)
    found = [each for each in locks.list_locks(data.release(release)) if lock in (None, each.name)]
    show(as_json, whole(found), map(_line, found))


def _line(lock: shapes.LockInfo) -> str:
    facts = [f"{lock.packages:,} RPMs", human_bytes(lock.bytes)]
    facts += [f"{lock.missing_packages:,} missing"] if lock.missing_packages else []
    facts += [f"expires {format_time(lock.expires)}"] if lock.expires else []
    return f"{lock.name} {', '.join(facts)}{f': {lock.note}' if lock.note else ''}"


COMMANDS = [lock_command, locks_command]
