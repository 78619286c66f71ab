"""The command that lists the security fixes which a tag or a machine lacks."""

import fnmatch
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import BinaryIO

import click

from gitmeta_cli.options import pass_data
from gitmeta_cli.output import report_error, warn
from gitmeta_format.text import parse_seconds, printable
from gitmeta_mirror.audit.auditing import audit
from gitmeta_mirror.audit.shapes import SEVERITIES, Audit, Finding, Severity
from gitmeta_mirror.audit.table import as_csv
from gitmeta_mirror.data import Data

_LACKS_FIXES, _CANNOT_TELL = 3, 4  # exit statuses; 1 and 2 are those of errors
_LONGEST_LIST = 4 << 20


@click.command("audit")
@click.argument("release")
@click.argument("tag")
@click.option(
    "--installed",
    type=click.File("rb"),
    metavar="FILE",
    help="Audit the machine whose `rpm -qa` this is; - reads standard input.",
)
@click.option("--at", default="", metavar="WHEN", help="Audit as of a past date or time.")
@click.option("--json", "as_json", is_flag=True, help="Print the REST API's JSON.")
@click.option("--csv", "as_table", is_flag=True, help="Print CSV.")
@click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES[:-1], case_sensitive=False),
    help="Exit with 3 if a CVE is this severe or more, and with 4 if a channel is unknown.",
)
@click.option("--older-than", metavar="DURATION", help="Fail only for fixes of this age, as 7d.")
@click.option(
    "--allow-unknown", metavar="GLOB", multiple=True, help="Channels that may be unknown."
)
@pass_data
def audit_command(
    data: Data,
    release: str,
    tag: str,
    installed: BinaryIO | None,
    at: str,
    as_json: bool,
    as_table: bool,
    fail_on: Severity | None,
    older_than: str | None,
    allow_unknown: tuple[str, ...],
) -> None:
    """List each CVE that upstream has fixed and TAG of RELEASE has not.

    TAG may also be a lock, a date or `latest`.
    """
    if as_json and as_table:
        raise click.UsageError("give --json or --csv, not both")
    if (older_than or allow_unknown) and not fail_on:
        raise click.UsageError("--older-than and --allow-unknown need --fail-on")
    age = timedelta(seconds=parse_seconds(older_than or "0"))
    text = installed.read(_LONGEST_LIST).decode("utf-8-sig", "replace") if installed else None
    found = audit(data, data.release(release), tag, at, text)
    if as_json:
        click.echo(found.model_dump_json(indent=2))
    elif as_table:
        click.echo(as_csv(found), nl=False)
    else:
        click.echo("\n".join(map(printable, _lines(found, tag, is_machine=bool(installed)))))
    if fail_on:
        allowed = tuple(glob.removeprefix(f"{release}/") for glob in allow_unknown)
        _judge(found, fail_on, age, allowed)


def _judge(found: Audit, severity: Severity, age: timedelta, allowed: tuple[str, ...]) -> None:
    overdue = found.overdue(severity, age)
    if unrated := severity != "low" and sum(each.severity == "unrated" for each in found.items):
        warn(f"unrated CVEs count only for --fail-on low; there are {unrated}")
    if overdue or found.blocked:
        counts = {"overdue CVEs": len(overdue), "blocked builds": len(found.blocked)}
        report_error(", ".join(f"{what}: {count}" for what, count in counts.items() if count))
        sys.exit(_LACKS_FIXES)
    for each in found.unknown_channels:
        if not any(fnmatch.fnmatchcase(each.channel, glob) for glob in allowed):
            report_error(f"{each.channel} is unknown, since {each.reason}")
            sys.exit(_CANNOT_TELL)


def _lines(found: Audit, tag: str, is_machine: bool) -> Iterator[str]:
    width = max((len(finding.id) for finding in found.items), default=0)
    for each in found.items:
        facts = f"{each.severity:9}  since {each.since.date()}  {each.why:13}  {_packages(each)}"
        yield f"{each.id:{width}}  {facts}"
        if each.block:
            yield f"    the fixed build is {each.block}; wait for the next one"
        if each.command and each.block:
            yield f"    # only if the block is a mistake: {each.command}"
        elif each.command:
            yield f"    {each.command}"
    for build in found.blocked:
        yield f"blocked: {build.nevra}, by {build.glob}" + (build.note and f": {build.note}")
    if found.blocked and is_machine:
        yield "    dnf --refresh distro-sync"
    for channel in found.unknown_channels:
        yield f"unknown: {channel.channel}, since {channel.reason}"
    if found.unknown_packages:
        yield f"unknown: {' '.join(found.unknown_packages)}, since no channel has had the like"
    yield _total(found, tag, is_machine)


def _packages(finding: Finding) -> str:
    first, *others = dict.fromkeys(package.has for package in finding.packages)
    return f"{first} and {len(others)} more" if others else first


def _total(found: Audit, tag: str, is_machine: bool) -> str:
    who, count = "the machine" if is_machine else tag, len(found.items)
    if not count:
        if found.unknown_channels or found.unknown_packages:
            return f"{who} may lack fixes in what is unknown, and lacks none elsewhere"
        return f"{who} lacks no security fix"
    total = f"{who} lacks the {'fix for 1 CVE' if count == 1 else f'fixes for {count} CVEs'}"
    fixed = sum(finding.upgrade_fixes for finding in found.items)
    return f"{total}; an upgrade from {tag} brings {fixed}" if is_machine else total


COMMANDS = [audit_command]
