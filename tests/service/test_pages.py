"""The pages in real Chromium, served under a path prefix."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from gitmeta_mirror.store.tags import record_move
from tests.support.repos import package
from tests.support.server import Server
from tests.support.timeline import Timeline, advisory

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
AS_TEXT = '<script>document.title="run"</script><img src=x>"&\\u202e\\x9b'


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    server = Server(folder / "data")
    server.configure(f'[server]\nurl = "{server.url}/meta"\n[releases.hidden.users]\nu = "p"')
    timeline = Timeline(server.data, folder / "upstream")
    first, _, _ = timeline.three_days()
    record_move(timeline.channel, "prod", first)
    numbers = [f"{n:03}" for n in range(120)]
    long = Timeline(server.data, folder / "upstream", "hidden/long")
    long.add(map(package, numbers), list(map(advisory, numbers)))
    yield f"{server.start('--workers=1').url}/meta/"
    server.stop()


@pytest.fixture
def page(browser, root):
    """No page may ask for anything outside the service, or fail to get what it asks for."""
    with browser.new_context(http_credentials={"username": "u", "password": "p"}) as context:
        page, strays = context.new_page(), []
        page.on("request", lambda r: r.url.startswith(root) or strays.append(r.url))
        page.on("response", lambda r: r.status != 404 or strays.append(r.url))
        page.goto(root)
        yield page
    assert strays == []


def click(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def rows(page, table):
    return page.locator(f"#{table} tbody tr")


def test_from_the_channels_to_a_diff_and_a_timeline(page, root):
    expect(rows(page, "channels")).to_contain_text(["fresh"])
    click(page, "r / c")
    expect(page.locator("#chart .delta")).to_have_count(2)
    expect(page.locator("#chart .delta").first).to_be_visible()
    expect(page.locator("#follow")).to_have_text(f"gitmeta={root}git/r.git#c")
    expect(page.locator("#plain")).to_contain_text(f"baseurl={root}repos/r/c/prod/")
    click(page, "Changes since")
    expect(rows(page, "changes").first).to_contain_text("upgraded bash noarch 1.9-1 → 2-1")
    click(page, "bash")
    expect(page.locator("#timeline li")).to_contain_text(["2-1", "1.10-1", "added"])
    click(page, "History")
    page.get_by_label("Since").fill("2026-01-03")
    page.get_by_role("button", name="Filter").click()
    expect(rows(page, "snapshots")).to_have_count(1)
    page.get_by_label("Until").fill("<b>soon")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".problem")).to_contain_text("'<b>soon' is not a date")


def test_metadata_stays_text(page, root):
    for path in ("packages", "packages/kept", "diff?to=2026-01-02", "advisories/CVE-2026-1234"):
        reply = page.goto(f"{root}channels/r/c/{path}")
        expect(page.locator("main")).to_contain_text(AS_TEXT)
        expect(page.locator("main script, main img")).to_have_count(0)
        assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_signing_in_and_paging_on_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 700})
    expect(page.locator("main")).not_to_contain_text("hidden")
    click(page, "Sign in")
    click(page, "hidden / long")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    for tab, more, table in (
        ("Packages", "More", "packages"),
        ("Advisories", "More", "advisories"),
        ("Diff", "More packages", "changes"),
        ("Diff", "More advisories", "advisories"),
    ):
        click(page, tab)
        click(page, more)
        expect(rows(page, table)).to_have_count(20)
