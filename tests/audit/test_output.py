"""An audit by command, over REST, on its page and in the metrics."""

import csv
import json

import pytest

from gitmeta_service.app import create_app
from tests.support.fleet import advisory

URL = "/api/v1/releases/r/tags/prod/audit"
FORMULA = "=1+<b>"


@pytest.fixture
def behind(fleet):
    fleet.date = "2026-03-01"
    fleet.publish("os", "a-1", "b-1", "c-1")
    fleet.publish("extra", "d-1")
    fleet.tag()
    old = advisory("OLD", "a-2", cve="CVE-2026-0001", severity="Moderate")
    fleet.publish("os", "a-2", "b-1", "c-1", advisories=[old])
    fleet.date = None
    new = advisory("NEW", "b-2", cve="CVE-2026-0002", severity="Critical")
    odd = advisory("=1+&lt;b>", "c-2", cve="")
    fleet.publish("os", "a-2", "b-2", "c-2", advisories=[old, new, odd])
    return fleet


def audit(fleet, *options, **more):
    return fleet.server.run("audit", "r", "prod", *options, check=False, **more)


def test_the_text(behind):
    lines = audit(behind).stdout.splitlines()
    assert lines[2:4] == [
        "CVE-2026-0001  moderate   since 2026-03-01  not promoted   a-1-1.noarch",
        "    gitmeta pick r prod --advisory CVE-2026-0001",
    ]
    assert lines[5:] == [
        f"    gitmeta pick r prod --advisory '{FORMULA}'",
        "unknown: extra, since upstream publishes no advisories for it",
        "prod lacks the fixes for 3 CVEs",
    ]


def test_the_exit_status(behind):
    for options, status in {
        "": 0,
        "--fail-on critical": 3,
        "--fail-on important --older-than 7d": 4,
        "--fail-on important --older-than 7d --allow-unknown ex*": 0,
        "--fail-on moderate --older-than 7d --allow-unknown ex*": 3,
        "--older-than 7d": 2,
        "--at soon": 1,
    }.items():
        assert audit(behind, *options.split()).returncode == status, options
    behind.tag()
    (behind.folder / "os/repodata/repomd.xml").unlink()
    gate = "--fail-on=low", "--allow-unknown=extra"
    assert audit(behind, *gate).returncode == 0
    behind.server.run("sync", "r/os", "--from", behind.folder / "os", check=False)
    assert "os is unknown, since its last sync failed" in audit(behind, *gate).stderr


def test_rest_gives_what_the_command_does_and_text_stays_text(behind):
    client = create_app(behind.data).test_client()
    assert client.get(URL).json["items"] == json.loads(audit(behind, "--json").stdout)["items"]
    rows = list(csv.DictReader(client.get(f"{URL}?format=csv").text.splitlines()))
    assert rows == list(csv.DictReader(audit(behind, "--csv").stdout.splitlines()))
    assert [row["id"] for row in rows] == ["CVE-2026-0002", "CVE-2026-0001", f"'{FORMULA}", ""]
    assert rows[-1]["why"] == "unknown"
    assert 'href="/releases/r/tags/prod/audit"' in client.get("/releases/r").text
    page = client.get("/releases/r/tags/prod/audit").text
    assert "=1+&lt;b&gt;" in page and FORMULA not in page and "unknown for 1 channel" in page
    assert client.get(f"{URL}?date=2026-03-01").status_code == 400


def test_a_machine(behind):
    behind.pick("OLD")
    behind.block("d-1*", note="backdoor")
    text = "\ufeffa-1-1.noarch\r\nb-0:1-1.noarch\r\nd-1-1.noarch\r\nown-1-1.x86_64\r\n"
    text += "gpg-pubkey-1-2\r\n"
    result = audit(behind, "--installed", "-", "--fail-on=critical", "--older-than=9d", input=text)
    assert result.returncode == 3 and result.stdout.splitlines()[3:] == [
        "    dnf upgrade a",
        "blocked: d-1-1.noarch, by d-1*: backdoor",
        "    dnf --refresh distro-sync",
        "unknown: extra, since upstream publishes no advisories for it",
        "unknown: own-1-1.x86_64, since no channel has had the like",
        "the machine lacks the fixes for 2 CVEs; an upgrade from prod brings 1",
    ]
    client = create_app(behind.data).test_client()
    items = client.post(URL, data=text).json["items"]
    assert [(item["why"], item["upgrade_fixes"]) for item in items] == [
        ("not promoted", False),
        ("not installed", True),
    ]
    for body, status in (("", 400), ("bash 5.1", 400), (text * 20_000, 413)):
        assert client.post(URL, data=body).status_code == status
    behind.server.configure('[releases.r]\ntokens = "t"\n')
    client = create_app(behind.data).test_client()
    assert client.post(URL, data=text).status_code == 401
    assert 'release="r"' not in client.get("/metrics").text


def test_the_metrics_follow_syncs_and_moves(behind):
    def figures(name, tag="prod"):
        lines = create_app(behind.data).test_client().get("/metrics").text.splitlines()
        ours = (line for line in lines if line.startswith(f"gitmeta_tag_{name}{{"))
        return [float(line.split()[-1]) for line in ours if f'tag="{tag}"' in line]

    assert (figures("missing_cves"), figures("unaudited_channels")) == ([1, 0, 1, 0, 1], [1])
    assert figures("missing_cve_timestamp_seconds")[1] == 1772323200
    behind.pick("NEW")
    assert figures("missing_cves") == [0, 0, 1, 0, 1]
    behind.tag("other", channel="extra")
    assert (figures("missing_cves", "other"), figures("unaudited_channels", "other")) == ([], [1])
    behind.server.run("tag", "r", "prod", "--delete")
    assert figures("missing_cves") == figures("unaudited_channels") == []


def test_the_command_that_lifts_a_block_cannot_be_pasted_by_accident(behind):
    behind.block("b-2*", note="backdoor")
    assert audit(behind).stdout.splitlines()[1:3] == [
        "    the fixed build is blocked by b-2*: backdoor; wait for the next one",
        "    # only if the block is a mistake: gitmeta block r --remove 'b-2*' && "
        "gitmeta pick r prod --advisory CVE-2026-0002",
    ]
