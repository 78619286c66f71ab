"""What a slice holds, for each kind of name, with and without a base image."""

import shutil

import pytest

from gitmeta_mirror.solver import loading
from tests.slices.reading import Sliced
from tests.support.fleet import Rpm, advisory, default_stream, module

COMPS = b"""<?xml version="1.0"?>
<!DOCTYPE comps PUBLIC "-//Red Hat, Inc.//DTD Comps info//EN" "comps.dtd">
<!-- by <nobody@example.invalid> -->
<comps>
<group><id>web</id><name>Web Server</name><name xml:lang="de">Netz</name><packagelist>
<packagereq type="mandatory">nginx</packagereq><packagereq type="optional">idle</packagereq>
<packagereq type="default">absent</packagereq></packagelist></group>
<group><id>other</id><name>Other</name><packagelist><packagereq>idle</packagereq></packagelist></group>
<environment><id>server</id><name>Server</name><grouplist><groupid>web</groupid></grouplist>
<optionlist><groupid>other</groupid></optionlist></environment>
<!-- <group><id>web</id><packagelist><packagereq>idle</packagereq></packagelist></group> -->
</comps>
"""


@pytest.fixture
def release(fleet):
    fleet.publish(
        "baseos",
        Rpm("ssl-1", provides=["libssl.so.3"], files=["/usr/share/ssl/ca"]),
        Rpm("gcc-c++-1", provides=["font(:lang=ja)"]),
        "idle-1",
        advisories=[advisory("SSL", "ssl-1"), advisory("IDLE", "idle-1")],
    )
    nginx = Rpm("nginx-1", "libssl.so.3", provides=["webserver = 1"], files=["/usr/sbin/nginx"])
    fleet.publish("apps", nginx, Rpm("nginx-1", arch="src"), more={"group": COMPS})
    return fleet


@pytest.mark.parametrize(
    "name",
    [
        "nginx",
        "ngin*",
        "nginx-1-1.noarch",
        "nginx.noarch",
        "webserver >= 1",
        "/usr/sbin/nginx",
        "@web",
    ],
)
def test_each_kind_of_name_leads_across_channels(release, name):
    sliced = Sliced(release, install=name)
    assert sliced.packages() == ["nginx-1", "ssl-1"] and sliced.advisories() == ["SSL"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("install=gcc-c++", ["gcc-c++-1"]),
        ("install=font(:lang=ja)", ["gcc-c++-1"]),
        ("install=gcc-c%2B%2B,%20ssl,", ["gcc-c++-1", "ssl-1"]),
        ("install=/usr/share/ssl/ca&install=idle", ["idle-1", "ssl-1"]),
        ("install=@Web+Server&channel=app*", ["nginx-1"]),
    ],
)
def test_a_url_as_people_type_it(release, query, expected):
    assert Sliced(release, query).packages() == expected


def test_records_are_upstreams_own_and_only_the_groups_that_were_asked_for(release):
    sliced = Sliced(release, install="@^server")
    assert Rpm("ssl-1", provides=["libssl.so.3"]).primary()[:90] in sliced.text("primary")
    comps = sliced.text("group")
    assert COMPS.split(b"<comps>\n")[1].split(b"<group><id>other")[0] in comps
    assert b"<id>server" in comps and b"<id>other" not in comps and comps.endswith(b"</comps>\n")
    assert not Sliced(release, install="nginx").text("group")


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ("install=ngnix,ssl", 404, "nothing in r at latest matches ngnix (did you mean nginx?)"),
        ("install=@wb", 404, "@wb (did you mean @web?)"),
        ("install=nginx+ssl+idle+more", 404, "put commas between names"),
        ("install=/no/such/file", 404, "matches /no/such/file"),
        ("install=(a", 404, "matches (a"),
        ("", 400, "name what to install"),
        ("instal=nginx", 400, "no option 'instal'"),
        ("install=a%0Ab", 400, "is not a name"),
        ("install=" + ",".join(map(str, range(501))), 400, "up to 500 names"),
        ("install=nginx&arch=src", 400, "arch must be"),
        ("install=" + ",".join(f"n{'*' * n}" for n in range(1, 150)), 400, "too many globs"),
        ("install=nginx&channel=crb", 404, "crb matches no channel"),
        ("install=nginx&base=alma", 404, "has no base alma; it has scratch"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_told_why(release, query, status, message):
    for _ in range(2):  # the second answer is from the cache
        reply = Sliced(release, query).reply
        assert (reply.status_code, message in reply.json["error"]["message"]) == (status, True)


def test_weak_rich_and_obsoleting_packages_come_only_where_dnf_could_take_them(fleet):
    needs = "(a or b)", "(c if d)", "(e if f else g)"
    app = Rpm("app-1", *needs, recommends=["h"], suggests=["i"], conflicts=["(j unless k)"])
    others = [
        Rpm("app-ng-1", obsoletes=["app < 1"]),
        Rpm("both-1", supplements=["(app and (d or h))"]),
        Rpm("half-1", supplements=["(app and (d or i))"]),
    ]
    fleet.publish("os", app, *others, *(f"{name}-1" for name in "abcdefghijk"))
    names = [label[:-2] for label in Sliced(fleet, install="app", base="scratch").packages()]
    assert names == ["a", "app", "app-ng", "b", "both", *"cefghk"]
    assert "half-1" in Sliced(fleet, install="app").packages()  # the image may have d or i


def test_a_module_comes_whole_with_what_decides_its_context(fleet):
    profile = "  profiles: {common: {rpms: [dbi]}, more: {rpms: [extra]}}\n  artifacts"
    dbi = module("dbi", "1", 1, "dbi-1", "extra-1", requires="lang: [2]")
    documents = [
        dbi.replace("  artifacts", profile),
        module("lang", "1", 1, "lang-1"),
        module("lang", "2", 1, "lang-2"),
        default_stream("lang", "1"),
        module("hider", "1", 1, "alias-9"),
        module("idle", "1", 1, "idle-1"),
    ]
    rpms = Rpm("dbi-1", "web"), Rpm("web-1", provides=["alias"]), "extra-1", "lang-1", "idle-1"
    fleet.publish("os", *rpms, modules=documents)
    sliced = Sliced(fleet, install="@dbi:1/common")
    assert sliced.packages() == ["dbi-1", "web-1"]
    assert sliced.text("modules").decode() == "".join(documents[:-1])
    assert "did you mean @dbi:1" in Sliced(fleet, install="@dbi:2").reply.text


def test_channels_of_several_architectures_share_a_section(fleet):
    for arch in ("x86_64", "aarch64"):
        fleet.publish(f"os-{arch}", Rpm("web-1", arch=arch), Rpm("idle-1", arch=arch))
    fleet.publish("source", Rpm("web-1", arch="src"))
    (url,) = Sliced(fleet, install="web").baseurls
    assert url.endswith("/os-$basearch/")
    one = Sliced(fleet, install="web", arch="aarch64")
    assert one.packages() == ["web-1"] and b"<arch>aarch64" in one.text("primary")


def built(label, *requires, source="ssl", **options):
    return Rpm(label, *requires, source=f"{source}-1-1.src.rpm", **options)


def test_without_an_image_what_is_tied_comes_along(fleet):
    tied = [built(f"ssl-{part}-2", "ssl = 2", "perl") for part in ("tools", "devel")]
    app = Rpm("app-1", "ssl >= 2", conflicts=["policy < 2", "kernel < 2"])
    fleet.publish(
        "os", app, built("ssl-2"), *tied, built("ssl-man-2"), "perl-1", "policy-2", "kernel-2"
    )
    assert Sliced(fleet, install="app").packages() == ["app-1", "policy-2", "ssl-2", "ssl-tools-2"]
    assert Sliced(fleet, install="app", base="scratch").packages() == ["app-1", "ssl-2"]


IMAGE = "lib-1-1.noarch\nold-1-1.noarch\ngone-1-1.noarch\ngpg-pubkey-b86b3716-61e69f29\n"


@pytest.fixture
def moved_on(fleet):
    """The image's `old` needs what upstream has since moved to another package."""
    fleet.publish("os", Rpm("lib-1", provides=["api"]), Rpm("old-1", "api"), "gone-1")
    heir, compat = Rpm("heir-1", obsoletes=["gone"]), Rpm("compat-1", provides=["api"])
    fleet.publish("os", "lib-2", compat, heir, "idle-1")
    return fleet


@pytest.mark.parametrize("text", [IMAGE, "\ufeff" + IMAGE.replace("\n", " \r\n"), IMAGE * 2])
def test_an_image_brings_what_its_own_old_records_need(moved_on, tmp_path, text):
    (path := tmp_path / "image.txt").write_text(text, newline="")
    moved_on.server.configure(f'[releases.r.bases]\nalma = "{path}"')
    posted, named = Sliced(moved_on, body=text), Sliced(moved_on, base="alma")
    assert posted.packages() == ["compat-1", "heir-1", "lib-2"]
    assert posted.reply.text == named.reply.text
    assert posted.reply.headers["Gitmeta-Unknown-Packages"] == "0"


def test_a_package_that_the_server_never_saw_may_need_an_earlier_library(fleet):
    compat = Rpm("compat-1", provides=["libz.so.1()(64bit)"])
    fleet.publish("os", Rpm("z-2", provides=["libz.so.2()(64bit)"]), compat, "idle-1")
    sliced = Sliced(fleet, body="z-1-1.noarch vendor-1-1.x86_64")
    assert sliced.packages() == ["compat-1", "z-2"]
    assert sliced.reply.headers["Gitmeta-Unknown-Packages"] == "2"


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("bash\n", 400, "is not NAME-VERSION-RELEASE.ARCH"),
        ("lib-1-1.noarch" * 20, 400, "--data-binary"),
        ("\n", 400, "POST the output of"),
        ("a-1-1.noarch\n" * 10_001, 400, "up to 10,000 installed"),
        ("a" * 2**21, 413, ""),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_body_is_told_why(moved_on, body, status, message):
    reply = Sliced(moved_on, install="idle", body=body).reply
    assert (reply.status_code, message in reply.json["error"]["message"]) == (status, True)


def test_a_large_primary_is_parsed_by_another_process(release, monkeypatch):
    monkeypatch.setattr(loading, "_QUICK_BYTES", 0)
    monkeypatch.setattr(
        loading, "_PARSER", loading._PARSER.replace("0 if done", "'cut short' if done")
    )
    assert Sliced(release, install="nginx").reply.status_code == 500
    monkeypatch.undo()
    monkeypatch.setattr(loading, "_QUICK_BYTES", 0)
    assert Sliced(release, install="nginx").packages() == ["nginx-1", "ssl-1"]


def test_a_package_from_elsewhere_counts_for_supplements(fleet):
    fleet.publish("os", "app-1", Rpm("glue-1", supplements=["(app and vendor)"]))
    sliced = Sliced(fleet, install="app", body="vendor-1-1.noarch")
    shutil.rmtree(fleet.release.folder / "cache")
    assert sliced.packages() == ["app-1", "glue-1"]


@pytest.mark.parametrize(("arch", "count"), [("amd64", 3), ("i386", 1), ("i686", 1), ("", 4)])
def test_an_architecture_has_all_that_its_machines_install(fleet, arch, count):
    arches = "x86_64", "x86_64_v2", "i686", "aarch64"
    fleet.publish("os", *(Rpm("web-1", arch=each) for each in arches))
    assert len(Sliced(fleet, install="web", arch=arch).packages()) == count
