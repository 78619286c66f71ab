"""Reading the manual's pages."""

import re
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Command(NamedTuple):
    text: str
    output: str | None  # None if the page does not show it


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(page.read_text()) if language in languages]


def shell_blocks(page):
    """The commands of each `sh` and `console` block. The first kind counts as one command."""
    command = r"^\$ (.*<<END\n(?:.*\n)*?END\n|(?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)"
    return [
        [Command(text, None)]
        if language == "sh"
        else [Command(*each) for each in re.findall(command, text, re.MULTILINE)]
        for language, text in FENCE.findall(page.read_text())
        if language in ("sh", "console")
    ]
