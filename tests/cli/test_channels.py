"""Channels come and go: `import`, `sync RELEASE` and `status`."""

import json
import resource
import stat

import pytest
from click.testing import CliRunner

from gitmeta_cli.main import gitmeta
from gitmeta_format.errors import UsageError
from gitmeta_mirror.data import open_data
from gitmeta_mirror.settings import parse_settings
from gitmeta_mirror.store.status import read_status
from tests.support import repos
from tests.support.syncing import NAME, sync_from
from tests.support.web import dead_url


@pytest.fixture
def run(server):
    def run(*args, status=0):
        result = CliRunner().invoke(gitmeta, ["--data", str(server.data), *map(str, args)])
        assert result.exit_code == status, (result.output, result.exception)
        return result

    return run


@pytest.fixture
def repo_file(tmp_path):
    def write(text, name="e.repo"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def channels(server):
    return open_data(server.data).settings.channels


def no_room_beyond(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


class TestImport:
    @pytest.mark.parametrize(
        ("options", "query"),
        [
            (["--releasever=10"], "e-10"),
            (["--releasever=10", "--var=releasever_minor=1"], "e-z-10"),
            (["--releasever=10.1"], "e-z-10.1"),
        ],
    )
    def test_conditional_variables(self, server, run, repo_file, options, query):
        file = repo_file("[e]\nmetalink=http://m/?repo=e${releasever_minor:+-z}-$releasever\n")
        run("import", file, "--release=r", *options)
        assert channels(server)["r/e"].metalink == f"http://m/?repo={query}"

    @pytest.mark.parametrize("line", ["baseurl=http://m/$basearch/", "mirrorlist=http://m/list"])
    def test_each_architecture_gets_a_channel(self, server, run, repo_file, line):
        file = repo_file(f"[e]\n{line}\n[source]\nbaseurl=http://m/source\n")
        for basearch in ("x86_64_v2", "x86_64") * 2:
            run("import", file, "--basearch", basearch)
        assert list(channels(server)) == ["e/e", "e/source", "e/e-x86_64"]

    def test_variables_reach_the_lines_of_a_mirrorlist(self, run, repo_file, upstream):
        repos.write_repo(upstream.folder / "9/s390x", repos.on_day(0, 5))
        upstream.answer("^/list", 200, f"{upstream.url}/$releasever/$basearch/".encode())
        file = repo_file(f"[os]\nmirrorlist={upstream.url}/list\n")
        run("import", file, "--releasever=9", "--basearch=s390x")
        assert "First snapshot" in run("sync", "--no-static").stdout

    def test_another_upstream_under_a_taken_name_is_reported(self, run, repo_file):
        run("import", repo_file("[e]\nbaseurl=http://a/\n"))
        assert "another upstream" in run("import", repo_file("[e]\nbaseurl=http://b/\n")).stderr

    def test_ftp_is_left_out_unless_it_is_all_there_is(self, server, run, repo_file):
        result = run("import", repo_file("[e]\nbaseurl=ftp://me:s3cret@a/ http://b/\n"))
        assert "ftp://a/ is left out" in result.stderr
        assert channels(server)["e/e"].baseurl == ("http://b/",)
        result = run("import", repo_file("[f]\nbaseurl=ftp://a/\n"), status=1)
        assert "line 2: baseurl: expected an http" in str(result.exception)

    def test_a_folder_and_a_file_with_the_lines_for_clients(self, server, run, repo_file, tmp_path):
        server.configure('[server]\nurl = "https://g/"\n[releases.b]\ntokens = "s3cret"\n')
        repo_file("[off]\nenabled=0\nbaseurl=http://m/\n", "0.repo")
        repo_file("[copr:a]\nbaseurl=http://m/a\n", "_copr:a.repo")
        other = repo_file("[b]\nbaseurl=http://m/b\n", "b.txt")
        assert run("import", tmp_path, other).stdout.splitlines()[-4:] == [
            "[copr:a]",
            "gitmeta=https://g/git/copr-a.git#copr-a",
            "[b]",
            "gitmeta=https://x:TOKEN@g/git/b.git#b",
        ]
        assert list(channels(server)) == ["copr-a/copr-a", "b/b"]

    @pytest.mark.parametrize(
        ("lines", "before", "after"),
        [
            ("baseurl=http://m/\nusername=me\npassword=s3cret", 0o644, 0o600),
            ("baseurl=http://me:s3cret@m/", 0o666, 0o600),
            ("baseurl=http://m/?s3cret", 0o644, 0o600),
            ("baseurl=http://m/\nproxy=http://p\nproxy_username=me", 0o644, 0o600),
            ("baseurl=http://me:s3cret@m/", 0o640, 0o640),
            ("metalink=http://m/?repo=e&arch=$basearch", 0o644, 0o644),
        ],
    )
    def test_a_secret_is_never_left_for_all_to_read(
        self, server, run, repo_file, lines, before, after
    ):
        server.configure("")
        (server.data / "gitmeta.toml").chmod(before)
        run("import", repo_file(f"[e]\n{lines}\n"))
        assert stat.S_IMODE((server.data / "gitmeta.toml").stat().st_mode) == after

    def test_a_full_disk_leaves_the_settings_as_they_were(self, server, repo_file):
        server.configure("# mine\n")
        file = repo_file("[e]\nbaseurl=http://m/\n")
        result = server.run("import", file, check=False, preexec_fn=no_room_beyond(20))
        assert (result.returncode, "nothing was added" in result.stderr) == (1, True)
        assert (server.data / "gitmeta.toml").read_text() == "# mine\n"


def test_a_sync_on_a_full_disk_shows_as_failing_until_one_works(server, data, tmp_path):
    sync_from(data, repos.write_repo(tmp_path, repos.on_day(0, 5)))
    repos.write_repo(tmp_path, repos.on_day(1, 5), timestamp=2)
    result = server.run("sync", NAME, "--from", tmp_path, check=False, preexec_fn=no_room_beyond(0))
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "is its disk full?" in read_status(data.channel(NAME)).error
    sync_from(data, tmp_path)
    assert read_status(data.channel(NAME)).error is None


def test_sync_takes_a_release_and_status_shows_every_channel(server, run, tmp_path):
    good = repos.write_repo(tmp_path / "good", repos.on_day(0, 5))
    sources = {"r/dead": dead_url(), "r/good": good, "r/hurt": good, "s/untried": good}
    server.configure("".join(f'[channels."{k}"]\nbaseurl = "{v}"\n' for k, v in sources.items()))
    run("sync", "r", "--no-static", status=1)
    run("sync", "t/by-hand", "--from", dead_url(), status=1)
    (server.git_dir() / "refs/heads/hurt").write_text("")
    listed = json.loads(run("status", "--json").stdout)
    assert [(c["name"], c["state"], c["snapshots"], bool(c["error"])) for c in listed] == [
        ("r/dead", "failing", 0, True),
        ("r/good", "fresh", 1, False),
        ("r/hurt", "failing", 0, True),
        ("s/untried", "new", 0, False),
        ("t/by-hand", "failing", 0, True),
    ]
    _, line = run("status", "t").stdout.splitlines()
    assert line.split()[:4] == ["t/by-hand", "failing", "0", "never"]
    assert line.endswith("Connection refused")
    assert "lists no channel of x" in str(run("sync", "x", status=1).exception)


def test_a_private_table_that_matches_no_release_is_reported(server, run):
    channel = '[channels."rhel-9/os"]\nbaseurl = "http://m"\n'
    server.configure(f'{channel}[releases.rhel9]\ntokens = "t"\n')
    assert "meant for rhel-9, that one is still public" in run("status").stderr
    server.configure(f'{channel}[releases.rhel-9]\ntokens = "t"\n')
    assert run("status").stderr == ""


def test_a_releases_defaults_fill_what_its_channels_leave_out():
    text = """[releases.r.defaults]
        interval = "1h"
        keep_packages = true
        variables = { releasever = "9", basearch = "x86_64" }
        [channels]
        "r/own" = { baseurl = "http://m", keep_packages = false, variables.basearch = "s390x" }
        "s/other" = { baseurl = "http://m" }
    """
    found = parse_settings(text, "f", {"GITMETA_CHANNEL": "r/env", "GITMETA_BASEURL": "http://m"})
    assert {name: (c.interval, c.keep_packages) for name, c in found.channels.items()} == {
        "r/own": (3600, False),
        "s/other": (900, False),
        "r/env": (3600, True),
    }
    assert found.channels["r/own"].variables == {"releasever": "9", "basearch": "s390x"}
    with pytest.raises(UsageError, match=r"line 2: releases\.r\.defaults\.interval"):
        parse_settings(text.replace("1h", "soon"), "f")
