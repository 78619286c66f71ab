"""Commands print into a pipe what a release printed, given the same story."""

import re


def masked(played):
    """The lines of each command, less what differs from run to run or is no promise.

    That is sizes, padding, the clock, and all ids but those of upstream's snapshots.
    """
    synced = "".join(
        text for line, text in played.printed.items() if line.startswith(("day", "sync"))
    )

    def mask(text):
        text = re.sub(r"\b[0-9a-f]{8,}\b", lambda id: id[0] if id[0][:12] in synced else "ID", text)
        text = re.sub(r"(?!2026-01-0)\d{4}-\d\d-\d\dT[\d:]+Z", "TIME", text)
        text = re.sub(r"\S+Z \(curated\)", "TIME (curated)", text)  # it was the day of the pick
        text = re.sub(r"[\d.]+ (k?B\b|\w+ ago)", "AMOUNT", text)
        return re.sub(r"(?<=\S) +", " ", text).splitlines()

    return {line: mask(text) for line, text in played.printed.items()}


def common_to_both_releases(command, lines):
    """The releases differ in a log's later fields, and in where and how a diff has advisories."""
    if command.startswith("log"):
        return [line.split()[:3] for line in lines]
    if command.startswith("diff"):
        lines = [re.sub(r" \[.*\]", "", line) for line in lines]
        return sorted(lines, key=lambda line: " advisory " in line)
    return lines


def test_commands_print_the_same_lines(released, stored, todays):
    old, new = masked(stored), masked(todays)
    for command, lines in old.items():
        found = new[command]
        if not released.has_fleet:
            lines, found = (common_to_both_releases(command, each) for each in (lines, found))
        elif command.startswith("log"):
            lines = lines[1:]  # as with --no-heads
        elif command == "tag r":  # it may list the channels' own tags between these
            rest = iter(found)
            found = [line for line in lines if line in rest]
        elif command == "tag r prod --moves":  # it goes on with the moves of single channels
            found = found[: len(lines)]
        elif command == "tag s prod --moves":  # a rename and a retire now say who made them
            found = [re.sub(r"( (Rename|Retire) .*) \(by \w+\)", r"\1", line) for line in found]
        elif command == "tag r prod staging --dry-run":  # it named a snapshot that prod never got
            lines, found = (
                [re.sub(r" prod .*, was", " prod ID, was", line) for line in each]
                for each in (lines, found)
            )
        assert found == lines, command
