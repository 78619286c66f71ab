"""What a machine needs to pin itself: the directory, a ready .repo file, and keys."""

import pytest

from gitmeta_format.directory import parse_directory, url_digest
from gitmeta_format.repofile import read_ini
from gitmeta_service.app import create_app
from tests.support.fleet import Fleet


@pytest.fixture
def fleet(server, tmp_path):
    fleet = Fleet(server, tmp_path / "upstream")
    for name in ("os-x86_64", "os-aarch64", "tools"):
        fleet.publish(name, f"{name}-1")
    fleet.tag()
    return fleet


def get(fleet, path, **options):
    return create_app(fleet.data).test_client().get(path, **options)


def test_the_directory_answers_only_what_was_asked(fleet):
    state, url = fleet.at()["tools"].repomd, url_digest((fleet.folder / "tools").as_uri())
    fleet.publish("tools", "tools-2")
    listings = parse_directory(get(fleet, f"/lookup/channels?url={url}&state={state}").data)
    assert {each.names[0]: (each.urls, each.states, each.tags) for each in listings} == {
        "r/os-aarch64": ([], [], ["prod"]),
        "r/os-x86_64": ([], [], ["prod"]),
        "r/tools": ([url], [state], ["prod"]),
    }
    assert get(fleet, "/lookup/channels?" + f"state={state}&" * 17).status_code == 400


def test_the_directory_hides_a_private_release_and_refuses_a_wrong_login(fleet):
    fleet.server.configure('[releases.r]\ntokens = "t"')
    assert parse_directory(get(fleet, "/lookup/channels").data) == []
    assert get(fleet, "/lookup/channels", auth=("", "wrong")).status_code == 401
    assert len(parse_directory(get(fleet, "/lookup/channels", auth=("", "t")).data)) == 3


def test_damage_does_not_read_as_an_absent_channel(fleet):
    (fleet.server.git_dir() / "refs/heads/tools").write_text("garbled")
    assert get(fleet, "/lookup/channels").status_code == 500


def test_the_repo_file_has_one_section_for_all_architectures(fleet):
    def baseurls(query=""):
        sections = read_ini(get(fleet, f"/repos/r/prod.repo{query}").text, "")
        return {id: sections[id]["baseurl"].partition("/repos/")[2] for id in sections.sections()}

    assert baseurls() == {"r-os-arch": "r/os-$basearch/prod/", "r-tools": "r/tools/prod/"}
    assert baseurls("?channel=*x86*") == {"r-os-x86_64": "r/os-x86_64/prod/"}
    for path in ("r/prod.repo?channel=none", "r/absent.repo", "absent/prod.repo"):
        assert get(fleet, f"/repos/{path}").status_code == 404
    assert get(fleet, "/repos/r/a%0Ab.repo").status_code == 400


def test_a_key_in_a_file_is_passed_on_without_its_secret_part(fleet, key, other_key):
    keys = f'["{key.secret}", "{other_key.public}"]'
    fleet.server.configure(f"[releases.r.defaults]\npackage_gpgkey = {keys}")
    urls = read_ini(get(fleet, "/repos/r/prod.repo").text, "")["r-tools"]["gpgkey"].split()
    assert [get(fleet, url).text for url in urls] == [
        k.public.read_text() for k in (key, other_key)
    ]
    assert get(fleet, "/keys/repomd.xml.key").status_code == 404


def test_keys_are_downloaded_once_and_without_upstreams_login(fleet, make_site, key, other_key):
    host, texts = make_site(), {"A": key.public.read_text(), "B": other_key.public.read_text()}
    host.on("", lambda handler: handler.reply(200, texts[handler.path[-1]].encode()))
    fleet.server.configure(
        '[releases.r]\ntokens = "t"\n'
        '[channels."r/tools"]\nbaseurl = "http://127.0.0.1:9/os"\nusername = "me"\npassword = "x"\n'
        f'package_gpgkey = ["{host.url}/key?A", "{host.url}/key?B"]'
    )
    text = get(fleet, "/repos/r/prod.repo", auth=("", "t")).text
    urls = read_ini(text, "")["r-tools"]["gpgkey"].split()
    assert [get(fleet, url).text for url in urls * 2] == [*texts.values()] * 2
    assert [request.headers["Authorization"] for request in host.log] == [None, None]


def test_damage_keeps_only_its_own_entries_in_a_published_directory(fleet, tmp_path):
    fleet.server.run("sync", "secret/os", "--from", fleet.folder / "tools")
    fleet.server.run("publish", tmp_path / "site")
    fleet.server.configure('[releases.secret]\ntokens = "t"')
    (fleet.server.git_dir() / "refs/heads/tools").write_text("garbled")
    assert fleet.server.run("publish", tmp_path / "site", check=False).returncode == 1
    listings = parse_directory((tmp_path / "site/lookup/channels").read_bytes())
    assert sorted(each.names[0] for each in listings) == ["r/os-aarch64", "r/os-x86_64", "r/tools"]


def test_a_baseurl_opened_in_a_browser_shows_its_packages(fleet):
    assert "tools" in get(fleet, "/repos/r/tools/prod/", follow_redirects=True).text
