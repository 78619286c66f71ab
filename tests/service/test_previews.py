"""The release's page and its previews show the plan of the real move."""

import html
import re

import pytest

from gitmeta_mirror.fleet import apply
from gitmeta_service.app import create_app
from tests.support.fleet import Fleet, Rpm, advisory

FIX = advisory("FIX-1", "web-2")


@pytest.fixture
def fleet(server, tmp_path):
    fleet = Fleet(server, tmp_path / "upstream")
    fleet.publish("os", "web-1", "ssl-1", "kernel-1")
    fleet.tag()
    return fleet


def text_of(fleet, path, part=""):
    page = create_app(fleet.data).test_client().get(f"/releases/r{path}").text
    chosen = re.search(f"{part}.*?</(dd|main)>", page, re.DOTALL)[0] if part else page
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", chosen)).split())


def card(fleet, tag="prod"):
    return text_of(fleet, "", f'(?<=id="tag-{tag}").*?<dt>From').partition("From ")[2]


def preview(fleet, selector):
    return text_of(fleet, f"/diff?promote=1&from=prod&to={selector}")


def test_the_card_counts_what_a_pick_needs_as_staying(fleet, monkeypatch):
    fleet.publish("os", "web-1", "ssl-1", "kernel-2")
    fleet.tag("staging")
    needy = Rpm("web-2", "ssl >= 2", "new")
    fleet.publish("os", needy, "ssl-2", "new-1", "kernel-2", advisories=[FIX])
    fleet.pick("FIX-1")
    assert card(fleet).startswith("staging 1 upgraded 3 picked What promoting")
    monkeypatch.setattr(apply, "make_plan", None)  # it is cached
    assert "picked ssl noarch os 2-1 not 1-1" in preview(fleet, "staging")


def test_a_rollbacks_preview_says_what_goes(fleet):
    fleet.publish("os", "web-2", "ssl-1", "kernel-2", advisories=[FIX])
    fleet.pick("FIX-1", packages=["kernel"]), fleet.hold("kernel")
    shown = preview(fleet, "prod~1")
    assert "Rolling prod back" in shown and "Packages 1 removed 1 downgraded" in shown
    assert all(warning[1:] in shown for warning in fleet.tag("prod", "prod~1").warnings)
    assert "takes away the security fix FIX-1" in shown and "moves what is held: kernel" in shown


def test_a_refused_move_is_not_offered(fleet):
    fleet.hold("ssl")
    fleet.publish("os", Rpm("web-2", "ssl >= 2"), "ssl-2", "kernel-1")
    assert card(fleet).startswith("latest refused")
    shown = preview(fleet, "latest")
    assert "This move is refused" in shown and "needed by web-2" in shown
    assert "gitmeta tag" not in shown


def test_a_holds_row_has_no_changes(fleet):
    fleet.publish("os", "web-2", "ssl-1", "kernel-1")
    fleet.tag(), fleet.hold("ssl")
    hold, promotion, _ = (move.selector for move in fleet.moves())
    assert "Both list the same" in text_of(fleet, f"/diff?to={hold}")
    for selector in (promotion, "prod"):
        assert "upgraded web" in text_of(fleet, f"/diff?to={selector}")
    assert text_of(fleet, "/tags/prod").count("Changes") == 2


def test_a_curated_tag_is_as_old_as_its_upstream_snapshot(server, tmp_path):
    fleet = Fleet(server, tmp_path / "upstream")
    fleet.date = "2020-02-02"
    fleet.publish("os", "web-1")
    fleet.tag()
    fleet.date = None
    fleet.publish("os", "web-2")
    fleet.pick(packages=["web"])
    assert "curated 2020-02-02" in text_of(fleet, "")


def test_advisories_alone_are_something_to_promote(fleet):
    assert "Nothing to promote" in card(fleet)
    note = advisory("BUG-1", "web-1").replace("security", "bugfix")
    fleet.publish("os", "web-1", "ssl-1", "kernel-1", advisories=[note])
    assert card(fleet).startswith("latest 1 other advisory What promoting")


def test_prod_is_never_promoted_to_staging(fleet):
    fleet.tag("staging")
    fleet.publish("os", "web-2", "ssl-1", "kernel-1")
    fleet.tag()
    assert card(fleet, "staging").startswith("latest 1 upgraded")
    assert card(fleet).startswith("latest Nothing to promote")
