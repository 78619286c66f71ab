"""All that the manual refers to exists: pages, headings, commands, options, settings, targets."""

import re

import click
import pytest

from gitmeta_cli.main import gitmeta
from gitmeta_format import __version__
from gitmeta_mirror.settings import parse_settings
from tests.manual.pages import CHECKOUT, FENCE, PAGES, blocks

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall("^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)}


def as_code(page):
    """Each line of the page's shell blocks, and each piece of code within its prose."""
    lines = "".join(blocks(page, "sh", "console")).replace("\\\n", " ").splitlines()
    inline = re.findall("`([^`]+)`", FENCE.sub("", page.read_text()))
    return [line.removeprefix("$ ").partition(" #")[0] for line in lines] + inline


@every_page
def test_links(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ] == []


@every_page
def test_commands_and_their_options(page):
    unknown = []
    for code in as_code(page):
        if found := re.match(r"gitmeta (?:--data \S+ )?([a-z-]+)( [^|&]*)?$", code, re.DOTALL):
            if found[1].startswith("-") or found[1] == "is":
                continue
            command, words = gitmeta.commands[found[1]], found[2] or ""
            if isinstance(command, click.Group) and words.split():
                command = command.commands[words.split()[0]]
            known = {name for each in command.params for name in each.opts + each.secondary_opts}
            unknown += [f"{code}: {x}" for x in re.findall(r"--[a-z-]+", words) if x not in known]
    assert unknown == []


@every_page
def test_make_targets(page):
    rules = "".join(path.read_text() for path in CHECKOUT.glob("[!b.]*/**/targets.mk"))
    rules += (CHECKOUT / "Makefile").read_text()
    targets = {name for line in re.findall(r"^(\w[^:=\n]*):", rules, re.M) for name in line.split()}
    named = {
        name for code in as_code(page) if code.startswith("make ") for name in code.split()[1:]
    }
    assert named <= targets


@every_page
def test_settings(page):
    for text in blocks(page, "toml"):
        assert parse_settings(text, page.name, {}).model_fields_set


def test_the_page_on_upgrading_covers_this_version():
    assert f" to {__version__}\n" in (CHECKOUT / "docs/upgrading.md").read_text()
