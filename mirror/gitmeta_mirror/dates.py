"""Dates and times as users write them. Without a zone they are UTC."""

from datetime import UTC, date, datetime, time

from gitmeta_format.errors import UsageError


def parse_time(text: str, end_of_day: bool = False) -> datetime:
    """An ISO 8601 time. A bare date is its first second, or its last with `end_of_day`."""
    try:
        moment = datetime.fromisoformat(text)
        if end_of_day and len(text) <= len(date.max.isoformat()):
            moment = datetime.combine(moment, time(23, 59, 59))
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a date such as 2026-03-01 or 2026-03-01T12:00:00Z"
        ) from None


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
