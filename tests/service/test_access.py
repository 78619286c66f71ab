"""A private release is shown on no route without its token or password."""

import re

import pytest

from gitmeta_client.cli import main
from gitmeta_mirror.data import open_data
from gitmeta_service.app import create_app
from tests.support.server import run
from tests.support.syncing import sync_day

SETTINGS = '[releases.r]\ntokens = ["t0ken"]\nusers = { ann = "pässword" }\n'


@pytest.fixture
def snapshot(server, data):
    server.configure(SETTINGS)
    return sync_day(data, 0, static=True).snapshot


@pytest.fixture
def app(server, snapshot):
    return create_app(open_data(server.data))


def test_every_route_that_names_the_release_is_guarded(app):
    rules = [rule for rule in app.url_map.iter_rules() if "release" in rule.arguments]
    assert len(rules) > 7
    for rule in rules:
        path = re.sub(r"<any\((\w+)[^>]*>", r"\1", rule.rule.replace("<release>", "r"))
        path = re.sub("<[^>]+>", "c", path)
        for method in rule.methods - {"OPTIONS"}:
            response = app.test_client().open(path, method=method)
            assert response.status_code == 401, (method, path)
            assert response.headers["WWW-Authenticate"].startswith("Basic")


@pytest.mark.parametrize(
    ("login", "status"),
    [
        ({"auth": ("ann", "pässword")}, 200),
        ({"auth": ("anyone", "t0ken")}, 200),
        ({"headers": {"Authorization": "Bearer t0ken"}}, 200),
        ({"auth": ("bob", "pässword")}, 401),
        ({"auth": ("ann", "")}, 401),
        ({"headers": {"Authorization": "Bearer"}}, 401),
    ],
)
def test_logins(app, snapshot, login, status):
    response = app.test_client().get("/git/r.git/static/c/core/head", **login)
    assert (response.status_code, response.cache_control.private) == (status, True)
    lookup = app.test_client().get(f"/lookup/{snapshot.repomd}", **login)
    assert lookup.status_code == (200 if status == 200 else 404)


def test_nginx_is_told_when_a_release_turns_private(server, data, snapshot):
    marker = data.release("r").folder / "public"
    create_app(data).test_client().get("/git/r.git/static/c/core/head")
    assert marker.exists()
    create_app(open_data(server.data))
    assert not marker.exists()


def test_the_client_and_stock_git_log_in(server, snapshot, tmp_path, capsys):
    root = server.start().url.replace("//", "//ann:p%C3%A4ssword@")
    assert main(["pull", server.source(), str(tmp_path / "out")]) == 1
    assert "401" in capsys.readouterr().err
    assert main(["pull", server.source(root=root), str(tmp_path / "out")]) == 0
    assert snapshot.id in run("git", "ls-remote", f"{root}/git/r.git").stdout
