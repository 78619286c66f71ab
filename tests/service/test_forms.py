"""What the pages make of the text that people type, and of a server with little to show."""

import html
import re

import pytest

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import parse_channel
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.sync import sync
from tests.support.repos import package
from tests.support.timeline import CRITICAL_CVE, Fleet, Timeline, advisory
from tests.support.web import dead_url

SCOPES = "/channels/el/apps", "/releases/el"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("forms")).three_days()
    for tag, day in (("prod", "2026-01-01"), ("2026-1-3", "2026-01-02")):
        apply.run(fleet.base.data, "el", MoveTo(tag, day), MoveOptions())
    return fleet.client()


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path / "data", tmp_path / "upstream")


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def table(client, path, id="changes", **query):
    reply = client.get(path, query_string={key.rstrip("_"): text for key, text in query.items()})
    assert reply.status_code == 200, words(reply.text)
    body = re.search(rf'<table id="{id}">.*?<tbody>(.*?)</tbody>', reply.text, re.DOTALL)[1]
    return [words(row) for row in re.findall("<tr>(.*?)</tr>", body, re.DOTALL)]


def web(rows):
    return [re.sub("apps | A package", "", row) for row in rows if " web " in row]


@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("2026-01-02", "2026-01-02", "upgraded web noarch 1-1 → 2-1"),
        ("2026-1-2", "2026/01/02", "upgraded web noarch 1-1 → 2-1"),
        ("2026-01-01", "2026-01-01", "added web noarch 1-1"),
        ("2020-01-01", "", "added web noarch 3-1"),
        ("2026-01-02 13:00:29 UTC", "2026-01-03 13:00:30 utc", "upgraded web noarch 1-1 → 3-1"),
        ("2026-01-02 14:00:29 +0100", "2026-01-02", "upgraded web noarch 1-1 → 2-1"),
        ("2026-1-2 9:00", "2026-01-02", "upgraded web noarch 1-1 → 2-1"),
        ("prod", "2026-1-3", "upgraded web noarch 1-1 → 2-1"),  # a tag comes before a date
    ],
)
def test_the_sides_of_a_diff(fleet, scope, old, new, change):
    assert web(table(fleet, f"{scope}/diff", from_=old, to=new)) == [change]


@pytest.mark.parametrize("text", [CRITICAL_CVE, "cve-2026-2*", "SEC-2", "critical", "w*", "web-3"])
def test_a_filter_shows_the_packages_that_it_names_or_fixes(fleet, text):
    for path, more in [*((scope, {}) for scope in SCOPES), (SCOPES[1], {"promote": 1})]:
        rows = table(fleet, f"{path}/diff", from_="prod", q=text, **more)
        assert (len(rows), web(rows)) == (1, ["upgraded web noarch 1-1 → 3-1"])


def test_a_later_update_is_not_shown_as_the_fix(timeline):
    for version in "123":
        timeline.add([package("bash", version)], [advisory("SEC-1", packages=["bash-2"])])
    diff = timeline.client(), "/channels/r/c/diff"
    assert "1-1 → 2-1" in table(*diff, to="2026-01-02", q="SEC-1")[0]
    assert table(*diff, q="SEC-1") == ["No package that it names or fixes differs."]


def test_a_time_that_cannot_be_read_is_not_taken_for_a_tag(fleet):
    assert "or a date such as" in fleet.get("/releases/el/diff?to=2026-01-02+1:00+PM").text


def test_a_previews_command_can_be_pasted(fleet):
    page = fleet.get("/releases/el/diff?promote=1&from=prod&to=2026-01-02+14:00:00%2B01:00").text
    assert "gitmeta --data DATA tag el prod 2026-01-02T14:00:00+01:00 ." in words(page)
    page = fleet.get("/releases/el/diff?promote=1&from=prod&to=latest~1").text
    assert "tag el prod 'latest~1' ." in words(page)


def test_a_later_page_keeps_the_tags_name_and_its_place(timeline):
    for version in "123":
        timeline.add([package(f"p{number}", version) for number in range(101)])
    apply.run(timeline.data, "r", MoveTo("prod", "2026-01-01"), MoveOptions())
    client, pages = timeline.client(), []
    for scope in ("/releases/r", "/channels/r/c"):
        first = client.get(f"{scope}/diff?from=prod").text
        pages.append(html.unescape(re.search('rel="next" href="(.*?)"', first)[1]))
    apply.run(timeline.data, "r", MoveTo("prod", "2026-01-02"), MoveOptions())
    for page in (client.get(url).text for url in pages):
        assert 'name="from" value="prod"' in page
        assert "move-" not in words(page) and "1-1 → 3-1" in words(page)


SEARCHES = {
    "mold-2.37.1": ["mold"],
    "mold-2.37.1-1.noarch.rpm": ["mold"],
    "MOLD.noarch": ["mold"],
    "mold 2.37.1": ["mold"],
    "mold.x86_64": [],
    "mold-3": [],
    "mold-2.3": [],
    "mold-0:2.37.1-1.noarch": ["mold"],
    "mold 2.37.1-1": ["mold"],
    "mold-2*": ["mold"],
    "*arch*": [],
    "mingw*": ["mingw32-zlib"],
    "*-zlib": ["mingw32-zlib"],
    "zlib*": [],
    "mongo driver": ["mongo-c-driver"],
    "linker fast": ["mold"],
    "noarch": [],
}


def test_search_takes_words_globs_and_versions(timeline):
    mold = package("mold", "2.37.1", summary="A fast linker")
    timeline.add([mold, package("mingw32-zlib"), package("mongo-c-driver")])
    timeline.add([package("other")])
    client, api = timeline.client(), "/api/v1/releases/r/channels/c"
    for text, names in SEARCHES.items():
        listed = client.get(f"{api}/packages", query_string={"q": text, "at": "latest~1"}).json
        gone = client.get(f"{api}/removed/packages", query_string={"q": text}).json
        assert (text, [item["name"] for item in listed["items"]]) == (text, names)
        assert [item["package"]["name"] for item in gone["items"]] == names


def test_search_finds_a_cve_that_a_revision_has_dropped(timeline):
    for cve in (None, CRITICAL_CVE, None):
        timeline.add([package("bash")], [advisory("SEC-1", cve=cve)])
    search = timeline.client(), "/channels/r/c/advisories", "advisories"
    (row,) = table(*search, q=CRITICAL_CVE)
    assert row.startswith("SEC-1") and f"Another revision names {CRITICAL_CVE}" in row
    assert table(*search, q=CRITICAL_CVE, at="2026-01-01") == ["No listed advisory matches."]


def test_the_lines_to_paste_say_when_they_have_no_key(fleet):
    assert "signs the packages of apps, base." in words(fleet.get("/releases/el").text)


def test_a_slash_at_the_end_changes_nothing(fleet):
    named = f"{SCOPES[0]}/packages/web", "/api/v1/releases/el/advisories/SEC-1"
    for path in (
        *SCOPES,
        *named,
        "/releases/el/diff",
        "/releases/el/tags/prod",
        "/api/v1/releases",
    ):
        assert (path, fleet.get(f"{path}/").data) == (path, fleet.get(path).data)


def test_a_baseurl_in_a_browser_leads_to_its_packages(fleet):
    for path in ("/repos/el/apps/prod/", "/yum3/el/apps/prod"):
        assert "web 1-1" in words(fleet.get(path, follow_redirects=True).text)


def test_a_channel_that_has_never_synced_shows_when_and_why_it_failed(timeline):
    timeline.configure(f'[channels."r/c"]\nbaseurl = "{dead_url()}/{"long/" * 50}"')
    assert "waiting for its first sync" in timeline.client().get("/releases/r/diff").text
    with pytest.raises(GitmetaError):
        sync(timeline.data, parse_channel("r/c"))
    client = timeline.client()
    for path in ("/", "/releases/r", "/releases/r/history", "/channels/r/c/packages"):
        (row,) = table(client, path, "channels")
        assert re.search("refused failing failed .* ago", row), row
    assert "has no snapshot yet" in client.get("/repos/r/latest.repo").json["error"]["message"]
    assert client.get("/releases/unknown/diff").status_code == 404
