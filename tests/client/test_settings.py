import pytest

from gitmeta_client.host.repo import PinError
from gitmeta_client.host.settings import Settings, read_settings
from gitmeta_format.errors import UsageError

CLEAN = "[main]\nalways=1\nserver=http://host/a%20b\nmax_age=6h\n"


def read(tmp_path, raw, warn=None):
    (tmp_path / "gitmeta.conf").write_bytes(raw)
    return read_settings([tmp_path / "absent.conf", tmp_path / "gitmeta.conf"], warn)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("=", " = ").replace("\n", " \t\n\n"),
        "# note\n; note\n" + CLEAN.replace("always=1", "Always=Yes").rstrip(),
        CLEAN.replace("http://host/a%20b", '"http://host/a%20b"'),
        CLEAN.replace("always=1", "always=0\nalways=True"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    expected = Settings(always=True, server="http://host/a%20b", max_age=6 * 3600)
    assert read(tmp_path, text.encode()) == expected


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (b"always=1\n", r"line 1: expected a \[section\]"),
        (b"#\n[gitmeta]\nalways=1\n", r"line 2: expected the section \[main\]"),
        (b"[main]\n\nalways\n", "line 3: expected key=value"),
        (b"[main]\nallways=1\n", "line 2: allways: unknown setting"),
        (b"[main]\n#always=1\nalways=maybe\n", "line 3: always: 'maybe' is not one of"),
        (b"[main]\nserver=host\n", "line 2: server: expected a URL"),
        (b"[main]\nserver=http://host # ours\n", "line 2: server: expected a URL alone"),
        (b"[main]\ntimeout=0\n", "line 2: timeout: expected more than 0"),
        (b"[main]\non_miss=never\n", "line 2: on_miss: 'never' is not one of"),
        (b"[main]\nclone_below=-1\n", "line 2: clone_below: '-1' is not a size"),
        (b"[main]\nproxy=host\n", "line 2: proxy: expected a URL"),
        (CLEAN.encode("utf-16"), "line 1: not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, raw, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, raw)


@pytest.mark.parametrize("between", [" ", ",", ", ", "\n  ", ",\r\n\t"])
def test_lists_take_any_separator(tmp_path, between):
    lines = "pin=el-9/prod|epel-9/2026-03-01", "unpinned=copr:*|local", "bind=a:b = el-9/x|c=el-9/y"
    settings = read(tmp_path, "\n".join(["[main]", *lines]).replace("|", between).encode())
    assert settings.pins == {"el-9": "prod", "epel-9": "2026-03-01"}
    assert settings.unpinned == ("copr:*", "local")
    assert dict(settings.bind) == {"a:b": "el-9/x", "c": "el-9/y"}


def test_in_a_run_of_dnf_a_mistake_costs_only_its_own_line(tmp_path):
    warnings = []
    raw = b"[main]\nallways=1\nclone_below=1.5k\ntimeout=soon\nalways=1\n"
    assert read(tmp_path, raw, warnings.append) == Settings(clone_below=1536, always=True)
    assert [warning.split(", ")[1][:15] for warning in warnings] == [
        "line 2: allways",
        "line 4: timeout",
    ]


@pytest.mark.parametrize(
    "raw",
    [
        b"[main]\npin=prod # ours\n",
        b"[main]\npin prod\n",
        b"[main]\npin=\n",
        b'[main]\npin=""\n',
        b"[main]\npin=/prod\n",
        b"[main]\npin=el-9/\n",
        b"[main]\npin=el-9/prod epel-9\n",
        b"[main]\npin=el-9/prod el-9/staging\n",
        b"[main]\npin=el-9/baseos/prod\n",
        b"[main]\npin=el-9/prod\nbind=baseos\n",
        b"[main]\npin=el-9/prod\nbind=baseos=el-9\n",
        b"[main]\nunpinned=a\n  pin=el-9/prod\n",
        b"[main]\npin=prod\nsever=http://host\n",
        b"[main]\npin=prod\nserver=host\n",
        b"[gitmeta]\npin=prod\n",
        b"pin=prod\n",
        b"[main]\nalways=1\n  pin=prod\n",
        b"[main]\nsslcacert=/a\n  pin=prod\n",
        "[main]\npin=prod\n".encode("utf-16"),
    ],
)
def test_a_mistake_never_lifts_the_pin(tmp_path, raw):
    with pytest.raises(PinError, match="this machine is pinned, but"):
        read(tmp_path, raw, print)
