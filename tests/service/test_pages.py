"""The pages in real Chromium, behind the shipped nginx and under a path prefix."""

import re
import shutil
from urllib.parse import urldefrag

import pytest
from playwright.sync_api import expect, sync_playwright

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import parse_channel
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Hold, PickFixes
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.sync import sync
from tests.dnf.test_nginx import Stack
from tests.support.repos import package
from tests.support.tags import record_move
from tests.support.timeline import CRITICAL_CVE, Fleet, Timeline, advisory

UNSYNCED = """
[channels."soon/waiting"]
baseurl = "/no/such/folder"
[channels."broken/failing"]
baseurl = "/no/such/folder"
"""
PRIVATE = '[releases.hidden.users]\nu = "p"\n[releases.other]\ntokens = "t"\n'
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
    stack = Stack(folder)
    stack.configure(f'[server]\nurl = "{stack.url}/meta"\n{UNSYNCED}{PRIVATE}')
    timeline = Timeline(stack.data, folder / "upstream")
    first, _, third = timeline.three_days()
    record_move(timeline.channel, "prod", first)
    record_move(timeline.channel, "dev", third)
    numbers = [f"{n:03}" for n in range(120)]
    long = Timeline(stack.data, folder / "upstream", "hidden/long")
    long.add(map(package, numbers), [advisory(number, "Fix 001") for number in numbers])
    Timeline(stack.data, folder / "upstream", "other/c").add([package("a" * 90, "1." * 30 + "1")])
    Fleet(folder, stack.data).three_days()
    for operation in (
        MoveTo("staging", "2026-01-02"),
        MoveTo("prod", "2026-01-01"),
        Hold("prod", ["kernel*"]),
        PickFixes("prod", [CRITICAL_CVE], []),
    ):
        apply.run(timeline.data, "el", operation, MoveOptions("ann", "weekly"))
    with pytest.raises(GitmetaError):
        sync(timeline.data, parse_channel("broken/failing"))
    yield f"{stack.start().url}/meta/"
    stack.stop()


@pytest.fixture
def page(browser, root):
    """No page may ask for anything outside the service, or fail to get its style and icon."""
    with browser.new_context() as context:
        page, strays = context.new_page(), []
        page.on("request", lambda r: r.url.startswith(root) or strays.append(r.url))
        page.on(
            "response", lambda r: r.status != 404 or "/static/" not in r.url or strays.append(r.url)
        )
        page.goto(root)
        yield page
    assert strays == []


def submit(page, button, **fields):
    for name, value in fields.items():
        page.locator(f"main [name={name.rstrip('_')}]").fill(value)
    page.locator("main").get_by_role("button", name=button).click()
    page.wait_for_load_state()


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
    expect(page.locator("#pin")).to_contain_text("#c@prod")
    click(page, "dev")
    expect(page.locator("#pin")).to_contain_text("#c@dev")
    rows(page, "tags").filter(has_text="prod").get_by_text("Changes since").click()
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
    expect(page.get_by_label("Since")).to_have_value("2026-01-03")


def test_metadata_stays_text(page, root):
    for path in ("packages", "packages/kept", "diff?to=2026-01-02", "advisories/CVE-2026-1234"):
        reply = page.goto(f"{root}channels/r/c/{path}")
        expect(page.locator("main")).to_contain_text(AS_TEXT)
        expect(page.locator("main script, main img")).to_have_count(0)
        assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_a_time_from_the_history_names_its_own_snapshot(page, root):
    page.goto(f"{root}channels/el/apps/history")
    id, time = rows(page, "snapshots").nth(1).locator("td").all_inner_texts()[:2]
    click(page, "Diff")
    submit(page, "Compare", from_="2025-01-01", to=time)
    expect(page.locator("#start")).to_contain_text("History starts at 2026-01-01 13:00:30")
    submit(page, "Compare", from_="")
    expect(page.locator("main p").first).to_contain_text(f"to {id}")
    expect(rows(page, "changes")).to_contain_text(["web noarch 1-1 → 2-1"])


def test_a_revised_advisory_shows_as_it_reads_now(page, root):
    page.goto(f"{root}channels/el/apps/advisories")
    submit(page, "Search", q=CRITICAL_CVE.lower())
    click(page, "SEC-2")
    expect(page.locator("#first")).to_contain_text("2026-01-03 13:00:30")
    for id in (CRITICAL_CVE, "SEC-2"):
        page.goto(f"{root}channels/el/apps/advisories/{id}")
        expect(page.locator(".packages")).to_have_text("web-3-1.noarch")
        expect(page.locator(".revision")).to_contain_text([f"adds {CRITICAL_CVE}", "2026-01-02"])


def test_search_finds_what_is_gone_and_leads_to_its_removal(page, root):
    for tab, name, table in (("packages", "gone", "changes"), ("advisories", "OLD-1", "security")):
        page.goto(f"{root}channels/r/c/{tab}")
        submit(page, "Search", q=name)
        rows(page, "gone").locator(".id").click()
        expect(rows(page, table)).to_have_count(1)
        expect(rows(page, table)).to_contain_text(f"removed {name}")


def test_a_releases_page_shows_its_tags_and_what_a_promotion_changes(page):
    click(page, "el")
    prod = page.locator("#tag-prod")
    expect(page.locator(".stage h2")).to_have_text(["staging", "prod"])
    expect(prod.locator(".holds")).to_have_text("kernel*")
    expect(prod.locator(".picks")).to_contain_text(f"{CRITICAL_CVE} SEC-2 web-3-1.noarch")
    expect(prod.locator(".moves tbody tr")).to_contain_text(["ann Pick", "ann Hold", "ann Move"])
    expect(prod.locator(".preview")).to_contain_text("1 upgraded 1 held 1 picked")
    expect(page.locator("#pin")).to_contain_text("pin=el/prod")
    submit(page, "Preview")
    expect(page.locator("h1")).to_have_text("Promoting staging to prod")
    expect(rows(page, "security")).to_contain_text(["picked SEC-2 Critical", "held SEC-1 Low"])
    expect(page.locator("main h2")).to_contain_text(["Security", "1 upgraded 1 held 1 picked"])
    expect(rows(page, "changes")).to_contain_text(["picked web", "held kernel", "upgraded tool"])
    rows(page, "spans").first.locator(".id").first.click()
    expect(page.locator("main p").first).to_contain_text("curated")
    expect(rows(page, "changes")).to_contain_text(["web noarch 1-1 → 3-1"])


def test_a_tags_card_leads_to_its_audit(page, root):
    page.goto(f"{root}releases/el")
    expect(page.locator("#tag-prod .audit")).to_contain_text("1 low")
    page.locator("#tag-prod").get_by_role("link", name="Audit").click()
    expect(rows(page, "findings")).to_contain_text(["gitmeta hold el prod --remove 'kernel*'"])
    submit(page, "Audit", at="2020-01-01")
    expect(page.locator(".problem")).to_contain_text("had no snapshot by then")


def test_signing_in_twice_and_out(page, root):
    expect(page.locator("main")).not_to_contain_text("hidden")
    page.goto(f"{root}channels/hidden/long")
    submit(page, "Sign in", user="u", secret="wrong")
    expect(page.locator(".problem")).to_be_visible()
    submit(page, "Sign in", secret="p")
    expect(page.locator("#follow")).to_contain_text(root.replace("//", "//u:PASSWORD@"))
    expect(page.locator("#plain")).to_contain_text("username=u")
    click(page, "Add a login")
    submit(page, "Sign in", secret="t")
    expect(page.locator("#account")).to_have_text("Signed in as u, a token of other Sign out")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#account")).to_have_text("Sign in")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.goto(f"{root}channels/hidden/long").status == 401


def test_another_releases_login_is_told_so(page, root):
    page.goto(f"{root}channels/hidden/long")
    submit(page, "Sign in", secret="t")
    expect(page.locator(".problem")).to_have_text("None of your logins is for this release.")


def test_a_timelines_link_lands_on_its_row(page, root):
    click(page, "Sign in")
    submit(page, "Sign in", user="u", secret="p")
    page.goto(f"{root}channels/hidden/long/packages/001")
    page.locator("#timeline .id").click()
    expect(rows(page, "security").nth(99)).to_be_attached()
    expect(rows(page, "changes").first).to_be_in_viewport()


def test_the_keyboard_reaches_the_lines_to_paste(page, root):
    page.goto(f"{root}releases/el")
    page.get_by_role("link", name="this file").focus()
    page.keyboard.press("Tab")
    expect(page.locator("#plain")).to_be_focused()


def test_paging(page):
    click(page, "Sign in")
    submit(page, "Sign in", user="u", secret="p")
    click(page, "hidden / long")
    for tab, more, table in (
        ("Packages", "More", "packages"),
        ("Advisories", "More", "advisories"),
        ("Diff", "More packages", "changes"),
        ("Diff", "More advisories", "security"),
    ):
        click(page, tab)
        click(page, more)
        expect(rows(page, table)).to_have_count(20)


def test_the_api_page_lists_every_operation(page, root):
    click(page, "REST API")
    spec = page.request.get(f"{root}api/v1/openapi.json").json()
    expect(page.locator(".operation")).to_have_count(sum(map(len, spec["paths"].values())))
    links = page.locator("main a[href^='#']").evaluate_all("all => all.map(a => a.hash.slice(1))")
    assert (
        {"Diff"} < set(links) <= set(page.locator(".shape").evaluate_all("x => x.map(e => e.id)"))
    )


READ_PAGE = """() => ({
    links: [...document.querySelectorAll("[href]")].map(
        e => new URL(e.getAttribute("href"), location).href),
    forms: [...document.querySelectorAll("main form:not([method])")].map(
        e => e.action.split("?")[0] + "?" + new URLSearchParams(new FormData(e))),
    ids: [...document.querySelectorAll("[id]")].map(e => e.id),
    problem: document.querySelector("[role=alert]")?.innerText,
    beyond: [...document.querySelectorAll("body *")].filter(
        e => e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML),
})"""


@pytest.mark.parametrize("part", ["r|other", "el|soon|broken"])
def test_every_link_and_form_leads_to_a_page_that_fits_a_phone(page, root, part):
    click(page, "Sign in")
    submit(page, "Sign in", secret="t")
    page.set_viewport_size({"width": 390, "height": 700})
    elsewhere = re.compile(rf"/(channels|releases|repos)/(?!({part})\b)|/sign-in\?next=.*%2F")
    waiting, fragments, ids = [root], {root: set()}, {}
    while waiting:
        url = waiting.pop()
        head = page.request.head(url)
        assert (url, head.status) == (url, 200)
        if not head.headers["content-type"].startswith("text/html"):
            continue
        page.goto(url)
        found = page.evaluate(READ_PAGE)
        assert (url, found.get("problem"), found["beyond"]) == (url, None, [])
        ids[url] = {"", *found["ids"]}
        for link, fragment in map(urldefrag, found["links"] + found["forms"]):
            assert link.startswith(root)
            if not elsewhere.search(link):
                waiting += [] if link in fragments else [link]
                fragments.setdefault(link, set()).add(fragment)
    assert {url: fragments[url] - ids[url] for url in ids if fragments[url] - ids[url]} == {}
    assert len(ids) > 80 and any("/repos/" in url for url in ids)
