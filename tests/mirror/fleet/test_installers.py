"""A kickstart can use a tag's baseurl: .treeinfo, its images and its variants, and the keys."""

import configparser
import posixpath

import pytest

from gitmeta_client.pull import pull
from gitmeta_client.request import Request
from gitmeta_client.source import parse_source
from gitmeta_format.checksum import sha256
from gitmeta_mirror.repos.pruning import prune
from gitmeta_service.app import create_app
from tests.support.fleet import Fleet, Rpm, advisory
from tests.support.server import Server

IMAGE, KEY = "images/install.img", "RPM-GPG-KEY-Example-9"
ARMOR = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n"
TREEINFO = """[checksums]
images/install.img = sha256:{digest}
../../secret = sha256:{digest}

[general]
packagedir = ../AppStream/Packages
repository = ../AppStream/
variant = AppStream
variants = AppStream,BaseOS,CRB

[images-x86_64]
boot.iso = images/boot.iso

[stage2]
mainimage = images/install.img

[tree]
variants = AppStream,BaseOS,CRB

[variant-AppStream]
packages = ../AppStream/Packages
repository = ../AppStream/

[variant-BaseOS]
packages = Packages
repository = .

[variant-CRB]
repository = ../CRB
"""


def put_installer(folder, image):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    (folder / IMAGE).write_bytes(image)
    (folder / ".treeinfo").write_text(TREEINFO.format(digest=sha256(image)))
    (folder / KEY).write_text(ARMOR)


def get(fleet, path, at="prod"):
    client = create_app(fleet.data).test_client()
    return client.get(f"/repos/r/BaseOS/{at}/{path}", buffered=True)


def treeinfo(fleet, at="prod"):
    parser = configparser.ConfigParser()
    parser.read_string(get(fleet, ".treeinfo", at).text)
    return parser


@pytest.fixture
def release(fleet):
    put_installer(fleet.folder / "BaseOS", b"first")
    fleet.publish("BaseOS", "bash-1", "ssl-1")
    fleet.publish("AppStream", "web-1")
    return fleet


def test_variants_lead_to_the_same_tags_channels_or_are_left_out(release):
    release.server.run("rename", "r/AppStream", "r/apps")  # so that only its URL tells
    release.tag()
    release.publish("CRB", "late-1")
    info = treeinfo(release)
    assert info["tree"]["variants"] == "AppStream,BaseOS" and "variant-CRB" not in info
    assert info["variant-BaseOS"]["repository"] == "."
    for section, key in (("variant-AppStream", "packages"), ("general", "packagedir")):
        url = posixpath.normpath(f"/repos/r/BaseOS/prod/{info[section]['repository']}")
        assert (url, info[section][key]) == ("/repos/r/apps/prod", "../../apps/prod/Packages")
    assert treeinfo(release, "latest")["variant-CRB"]["repository"] == "../../CRB/latest"
    by_id = treeinfo(release, release.at()["BaseOS"].id)
    assert (by_id["tree"]["variants"], by_id["general"]["repository"]) == ("BaseOS", ".")


def test_a_tag_keeps_its_own_installer_also_through_a_pick(release):
    release.keep_packages("BaseOS")
    release.tag()
    put_installer(release.folder / "BaseOS", b"second")
    release.publish("BaseOS", "bash-1", "ssl-2", advisories=[advisory("FIX", "ssl-2")])
    release.pick("FIX")
    prune(release.data, release.release)
    assert treeinfo(release)["checksums"][IMAGE] == f"sha256:{sha256(b'first')}"
    assert (get(release, IMAGE).data, get(release, IMAGE, "latest").data) == (b"first", b"second")
    assert get(release, KEY).text == ARMOR


def test_an_image_that_upstream_has_replaced_is_never_passed_off(release):
    release.tag()
    assert get(release, IMAGE).data == b"first"
    put_installer(release.folder / "BaseOS", b"second")
    assert get(release, IMAGE).status_code == 404
    assert release.sync("BaseOS").summary == "Changed installer files"
    assert "upstream has replaced images/install.img" in get(release, IMAGE).text


def test_an_image_with_another_checksum_is_not_kept_and_stops_no_move(release, caplog):
    release.keep_packages("BaseOS")
    (release.folder / "BaseOS" / IMAGE).write_bytes(b"forged")
    release.tag(require_packages=True)
    assert "images/install.img is not kept" in caplog.text
    assert get(release, IMAGE).status_code == 502


def test_images_cross_an_air_gap(release, tmp_path):
    release.tag()
    release.server.run("bundle", "create", "r", "prod", tmp_path / "prod.tar")
    inner = Fleet(Server(tmp_path / "inner"), release.folder)
    inner.server.run("bundle", "load", tmp_path / "prod.tar")
    assert get(inner, IMAGE).data == b"first"
    assert treeinfo(inner)["variant-AppStream"]["repository"] == "../../AppStream/prod"


def test_over_http_keys_are_found_by_the_index_and_images_redirect(release, make_site):
    site = make_site(release.folder)
    site.answer("/BaseOS/$", 200, f'<a href="{KEY}">key</a>'.encode())
    remote = Fleet(Server(release.folder / "remote"), release.folder)
    command = "sync", "r/BaseOS", "--from", f"{site.url}/BaseOS/"
    remote.server.run(*command)
    site.answer("treeinfo", 500)
    assert "installer's files stay as they were" in remote.server.run(*command).stderr
    assert get(remote, KEY, "latest").text == ARMOR
    for path in (IMAGE, "images/boot.iso", "RPM-GPG-KEY-unlisted"):
        assert get(remote, path, "latest").location == f"{site.url}/BaseOS/{path}"
    for path in ("images/updates.img", "%2e%2e/%2e%2e/secret"):
        assert get(remote, path, "latest").status_code == 404


def test_a_repository_without_one_is_asked_only_when_it_changes(fleet, make_site):
    fleet.publish("BaseOS", "bash-1", synced=False)
    site = make_site(fleet.folder)
    site.answer("treeinfo", 200, b"<html>Welcome</html>")
    for expected in (1, 0):
        fleet.server.run("sync", "r/BaseOS", "--from", f"{site.url}/BaseOS/")
        assert site.take_log().count(".treeinfo") == expected
    assert get(fleet, ".treeinfo", "latest").status_code == 404


def test_a_client_writes_none_of_it(release, tmp_path):
    source = parse_source(release.server.start().source("r/BaseOS"))
    pull(Request(tmp_path / "out", tmp_path / "store", (source,), trust=True))
    names = [path.name for path in (tmp_path / "out").rglob("*")]
    assert "repomd.xml" in names and not {KEY, ".treeinfo"} & {*names}


def test_a_gap_upstream_loses_nothing_for_good(release, make_site):
    site = make_site(release.folder)
    site.answer("/BaseOS/$", 400)
    remote = Fleet(Server(release.folder / "remote"), release.folder)

    def status_after_a_sync():
        remote.server.run("sync", "r/BaseOS", "--from", f"{site.url}/BaseOS/")
        return get(remote, ".treeinfo", "latest").status_code

    assert status_after_a_sync() == 200
    site.answer("treeinfo", 404)
    assert status_after_a_sync() == 200
    release.publish("BaseOS", "bash-2")
    assert [status_after_a_sync(), status_after_a_sync()] == [404, 404]
    site.faults.clear()
    assert status_after_a_sync() == 200


def test_a_package_that_is_named_like_a_key_is_a_package(fleet):
    fleet.publish("BaseOS", rpm := Rpm("RPM-GPG-KEY-example-1"))
    assert get(fleet, rpm.file, "latest").data == rpm.content
