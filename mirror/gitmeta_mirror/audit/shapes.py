"""An audit as the REST API and `--json` give it."""

from datetime import datetime, timedelta
from typing import Literal, get_args

from pydantic import Field

from gitmeta_mirror.history.shapes import Shape

# In the order of `advisories.urgency`.
Severity = Literal["critical", "important", "moderate", "low", "unrated"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
# Of the causes of a CVE's packages, the first in this order is the CVE's.
Why = Literal["blocked", "held", "locked", "not promoted", "not upstream", "not installed"]
CAUSES: tuple[Why, ...] = get_args(Why)


class LackingPackage(Shape):
    has: str = Field(description="The NEVRA that the tag lists, or that is installed.")
    fixed: str = Field(description="The NEVRA that the advisory names.")
    advisory: str
    why: Why


class Finding(Shape):
    id: str = Field(description="The CVE, or the id of a security advisory that names none.")
    severity: Severity = Field(description="The highest among its advisories.")
    since: datetime = Field(description="When upstream first had the advisory and its fix.")
    why: Why
    block: str = Field(description="If it is blocked, the glob and the reason.")
    upgrade_fixes: bool = Field(description="For a machine, whether the tag has all of the fix.")
    command: str = Field(description="What brings the fix; empty if nothing does.")
    advisories: list[str]
    packages: list[LackingPackage]


class UnknownChannel(Shape):
    channel: str
    reason: str


class BlockedPackage(Shape):
    nevra: str
    glob: str
    note: str


class Audit(Shape):
    time: datetime = Field(description="The moment that was audited.")
    items: list[Finding] = Field(description="The most severe first, and then the oldest.")
    unknown_channels: list[UnknownChannel] = Field(description="These may lack more fixes.")
    unknown_packages: list[str] = Field(description="Installed, and like none that a channel had.")
    blocked: list[BlockedPackage] = Field(
        description="Blocked builds that are listed or installed."
    )

    def overdue(self, severity: Severity, age: timedelta) -> list[Finding]:
        """Return the findings that are at least this severe and this old. Unrated counts as low."""
        counted = SEVERITIES if severity == "low" else SEVERITIES[: SEVERITIES.index(severity) + 1]
        latest = self.time - age
        return [f for f in self.items if f.severity in counted and not (age and f.since > latest)]
