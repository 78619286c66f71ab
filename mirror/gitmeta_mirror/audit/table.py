"""An audit as CSV."""

import csv
import io

from gitmeta_format.text import printable
from gitmeta_mirror.audit.shapes import Audit
from gitmeta_mirror.dates import format_time

_COLUMNS = "id", "severity", "since", "why", "block", "advisories", "has", "fixed", "command"


def as_csv(audit: Audit) -> str:
    """A row for each CVE. What is unknown or blocked has rows too, or the file would look clean."""
    rows = [
        {
            **finding.model_dump(include={"id", "severity", "why", "block", "command"}),
            "since": format_time(finding.since),
            "advisories": " ".join(finding.advisories),
            "has": " ".join(dict.fromkeys(package.has for package in finding.packages)),
            "fixed": " ".join(dict.fromkeys(package.fixed for package in finding.packages)),
        }
        for finding in audit.items
    ]
    rows += [{"why": "blocked build", "block": b.glob, "has": b.nevra} for b in audit.blocked]
    unknown = [f"channel {each.channel}: {each.reason}" for each in audit.unknown_channels]
    rows += [{"why": "unknown", "has": what} for what in (*unknown, *audit.unknown_packages)]
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _as_text(cell: str) -> str:
    """Make a cell safe for a spreadsheet.

    A spreadsheet would run a cell that starts as a formula does.
    """
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
