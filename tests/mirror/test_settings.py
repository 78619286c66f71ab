"""Settings and .repo files as people save them."""

import stat

import pytest

from gitmeta_format.errors import UsageError
from gitmeta_mirror.data import open_data
from gitmeta_mirror.jobs.importer import read_repositories
from gitmeta_mirror.settings import parse_settings

TOML = '[channels."f42/updates"]\nbaseurl = "http://host/a"\ninterval = "15m"\n'
REPO = """[updates]
name=Fedora $releasever - 100% free
baseurl=http://a/$releasever/${basearch}/
        http://b/
gpgcheck=1
gpgkey=file:///etc/key
"""
VARIABLES = {"releasever": "42", "basearch": "x86_64"}
SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "spaces": lambda text: text.replace("\n", " \t\n").replace("=", " = ").rstrip(),
    "comments": lambda text: f"# café\n\n{text}\n# end\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_settings_as_saved(tmp_path, how):
    (tmp_path / "gitmeta.toml").write_bytes(SAVED[how](TOML).encode())
    channel = open_data(tmp_path).settings.channels["f42/updates"]
    assert (channel.baseurl, channel.interval) == (("http://host/a",), 900)


@pytest.mark.parametrize("how", SAVED)
def test_a_repo_file_as_saved(tmp_path, how):
    (tmp_path / "f.repo").write_bytes(SAVED[how](REPO).encode())
    (found,) = read_repositories([tmp_path / "f.repo"], "f", VARIABLES)
    assert str(found.name) == "f/updates"
    assert found.table == {"baseurl": ["http://a/42/x86_64/", "http://b/"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            TOML.replace("baseurl", "baseur1"),
            "line 2: channels.f42/updates.baseur1: unknown setting",
        ),
        (TOML.replace("15m", "soon"), "line 3: .*'soon' is not a duration"),
        (TOML.replace("f42/", ""), "line 1: .*is not RELEASE/CHANNEL"),
        (TOML.replace('"15m"', "15m"), r"at line 3"),
        (TOML + TOML.replace("upd", "d").replace("http", "ftp"), "line 5: .*expected an http"),
        ('#\n[channels."a/b"]\n', "line 2: .*needs a baseurl"),
        ('[server]\nadmin_token = ["s3cret"]\n', "line 2: server.admin_token"),
        ('[releases.r]\ntokens = [""]\n', "line 2: releases.r.tokens"),
    ],
)
def test_a_mistake_in_the_settings_is_named_with_its_line(text, message):
    with pytest.raises(UsageError, match=message) as error:
        parse_settings(text, "gitmeta.toml")
    assert "s3cret" not in str(error.value)


def test_the_environment_adds_a_channel():
    environ = {"GITMETA_CHANNEL": "a/b", "GITMETA_METALINK": "http://m", "GITMETA_URL": "http://u"}
    settings = parse_settings(TOML + "[server]\ncache_bytes = '2MB'\n", "file", environ)
    assert list(settings.channels) == ["f42/updates", "a/b"]
    assert (settings.server.url, settings.server.cache_bytes) == ("http://u", 2_000_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("baseurl=http://a\n", r"line 1: expected a \[section\]"),
        (REPO + "enabled\n", "line 7: expected key=value"),
        (REPO + "enabled=maybe\n", r"line 7: .*'maybe' is not one of"),
        (REPO.replace("http://b/", "http://b/$infra"), r"line 3: .*--var infra=VALUE"),
        ("\n[empty]\nname=x\n", r"line 2: .*needs a baseurl"),
    ],
)
def test_a_mistake_in_a_repo_file_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "f.repo").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_repositories([tmp_path / "f.repo"], "f", VARIABLES)


def test_import_appends_once_and_keeps_secrets_private(server, tmp_path):
    extra = 'repo_gpgcheck=1\nusername=me\npassword=a"b\\c\nproxy=http://p:1\nproxy_username=x@y\n'
    (tmp_path / "fedora.repo").write_text(f"{REPO}{extra}[off]\nenabled=0\nbaseurl=http://c\n")
    printed = [server.run("import", tmp_path / "fedora.repo", "--releasever=42") for _ in range(2)]
    assert [result.stdout.split()[0] for result in printed] == ["added", "kept"]
    (channel,) = open_data(server.data).settings.channels.items()
    name, settings = channel
    assert (name, settings.gpgkey) == ("fedora-42/updates", ("file:///etc/key",))
    assert (settings.password.get_secret_value(), settings.proxy) == ('a"b\\c', "http://x%40y:@p:1")
    assert stat.S_IMODE((server.data / "gitmeta.toml").stat().st_mode) == 0o600
