"""Every route that writes, against every scope that a token can have."""

import re

import pytest

from gitmeta_format.errors import UsageError
from gitmeta_mirror.settings import parse_settings
from gitmeta_service.app import create_app
from tests.support.fleet import Fleet

SCOPES = {
    "nothing": 'releases = "r"',
    "sync": 'releases = "r"\nsync = true',
    "upload": 'releases = "r"\nupload = true',
    "staging": 'releases = ["q", "r"]\ntags = ["dev", "stag*"]',
    "prod": 'releases = "?"\ntags = "prod"',
    "tags": 'releases = "r"\ntags = "*"',
    "release": 'releases = "r"\nsync = true\nupload = true\ntags = "*"',
    "elsewhere": 'releases = "r?*"\nsync = true\nupload = true\ntags = "*"',
}
SETTINGS = '[server]\nadmin_token = "admin"\n[server.admin_tokens]\nplain = "plain"\n' + "".join(
    f'[server.admin_tokens.{name}]\ntoken = "{name}"\n{scope}\n' for name, scope in SCOPES.items()
)
ALWAYS = {"admin", "plain", "release"}
# Who else may call each route under /releases/r, with the tag prod.
ALLOWED = {
    "POST /sync": {"sync"},
    "POST /channels/c/sync": {"sync"},
    "POST /packages/fetch": {"sync"},
    "POST /check": set(),
    "POST /blocks": {"tags"},
    "DELETE /blocks/a": {"tags"},
    "PUT /channels/c/rpms": {"upload"},
    "PUT /channels/c/rpms/a": {"upload"},
    "PUT /tags/prod": {"prod", "tags"},
    "DELETE /tags/prod": {"prod", "tags"},
    "PUT /channels/c/tags/prod": {"prod", "tags"},
    "DELETE /channels/c/tags/prod": {"prod", "tags"},
    "POST /tags/prod/holds": {"prod", "tags"},
    "DELETE /tags/prod/holds/a": {"prod", "tags"},
    "POST /tags/prod/picks": {"prod", "tags"},
}
# These change nothing on the server, or refuse everyone.
NO_WRITES = "/git/", "/slice/", "/sign-"
API = "/api/v1/releases/r"


@pytest.fixture
def fleet(server, tmp_path):
    fleet = Fleet(server, tmp_path / "upstream")
    fleet.publish("c", "a-1")
    fleet.tag()
    server.configure(SETTINGS)
    return fleet


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_the_table_has_every_route_that_writes(fleet):
    values = {"release": "r", "channel": "c", "tag": "prod"}
    found = {
        f"{method} {re.sub(r'<(?:path:)?([a-z_]+)>', lambda m: values.get(m[1], 'a'), rule.rule)}"
        for rule in create_app(fleet.data).url_map.iter_rules()
        for method in rule.methods - {"GET", "HEAD", "OPTIONS"}
        if not (rule.rule.startswith(NO_WRITES) or rule.rule.endswith("/audit"))
    }
    assert {route.replace(API, "") for route in found} == ALLOWED.keys()


@pytest.mark.parametrize("route", ALLOWED)
def test_each_scope(fleet, route):
    client, (method, path) = create_app(fleet.data).test_client(), route.split()
    allowed = ALWAYS | ALLOWED[route]

    def status(token):
        body = {"snapshot": "latest"} if method == "PUT" else {}
        return client.open(API + path, method=method, json=body, headers=bearer(token)).status_code

    assert status("unknown") == 401
    assert {status(token) for token in SCOPES.keys() - allowed} == {403}
    assert len(fleet.moves()) == 1
    assert {status(token) for token in allowed} <= {200, 202, 204, 400, 404, 409}


def test_the_token_for_staging_moves_staging_alone(fleet):
    client = create_app(fleet.data).test_client()

    def put(tag):
        return client.put(f"{API}/tags/{tag}", json={"snapshot": "prod"}, headers=bearer("staging"))

    assert put("staging").status_code == 200 and fleet.moves("staging")[0].by == "staging"
    message = "the token staging may not change the tag prod of r"
    assert put("prod").json == {"error": {"status": 403, "message": message}}


def test_a_scope_reads_only_its_own_private_releases_and_follows_a_rename(fleet):
    fleet.server.configure(f'{SETTINGS}[releases.r]\ntokens = "reader"\n')
    fleet.server.run("rename", "r", "new")
    client = create_app(fleet.data).test_client()
    for token, count in (("nothing", 1), ("plain", 1), ("elsewhere", 0), ("prod", 0)):
        assert len(client.get("/api/v1/releases", headers=bearer(token)).json["items"]) == count
        assert client.get(API, headers=bearer(token)).status_code == (200 if count else 401)


@pytest.mark.parametrize(
    ("scope", "said"),
    [
        ('tags = "staging"', "line 1: server.admin_tokens.ci.releases: Field required"),
        ('releases = "r"\ntag = "staging"', "line 4: server.admin_tokens.ci.tag: unknown setting"),
        ('releases = "r"\ntags = "dev, qa"', "line 4: server.admin_tokens.ci.tags: "),
        ('releases = "r"\n[server]\nadmin_token = "s3cret"', "admin and ci have the same token"),
        ('releases = "r/c"', "line 3: server.admin_tokens.ci.releases: "),
    ],
)
def test_a_slip_in_a_scope_grants_nothing(scope, said):
    with pytest.raises(UsageError, match=said):
        parse_settings(f'[server.admin_tokens.ci]\ntoken = "s3cret"\n{scope}\n', "file")
