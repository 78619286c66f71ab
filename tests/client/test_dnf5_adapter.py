"""The parts of the dnf5 plugin that need no dnf5. tests/ship/dnf5 runs the real one."""

import pytest

from gitmeta_client.dnf5.command import parse_command
from gitmeta_client.dnf5.question import wanted_types
from gitmeta_client.dnf5.records import Fields, parse_records, render_records
from gitmeta_client.host.repofiles import RepoFiles
from gitmeta_format.errors import UsageError


@pytest.mark.parametrize(
    ("line", "loads"),
    [
        ("dnf5 -y --enablerepo gitmeta --setopt=a=b remove hello", False),
        ("/usr/bin/dnf repo list", False),
        ("dnf list --installed", False),
        ("dnf repoquery --installed", False),
        ("dnf repoquery --installed --available", True),
        ("dnf --complete=2 dnf remove", True),
        ("dnf -q --dump-repo-config a,b", False),
        ("dnf --dump-repo-config=a upgrade", True),
        ("dnf repo info", True),
        ("dnf install remove", True),
        ("dnf remove --duplicates", True),
        ("dnf history undo 3", True),
        ("dnf --comment remove upgrade", True),
        ("python3 remove", True),
        ("", True),
    ],
)
def test_only_commands_known_to_load_no_repository_are_passed_over(line, loads):
    assert parse_command(line.split()).loads_repos is loads


def test_setopt_gives_gitmeta_keys_to_the_repositories_that_it_matches():
    line = "dnf --setopt=*.gitmeta=a --setopt el.9.gitmeta=u?v=1#c@x --setopt=b.gitmeta_trust=1 up"
    command = parse_command(line.split())
    assert command.gitmeta_options("el.9") == {"gitmeta": "u?v=1#c@x"}
    assert command.gitmeta_options("b") == {"gitmeta": "a", "gitmeta_trust": "1"}


def test_a_value_stays_one_value_whatever_it_holds():
    records = [Fields(url=["http://a/b,c d=e\n", ""], id=["f"]), Fields(), Fields(id=["g"])]
    assert parse_records(render_records(records)) == records
    assert render_records([Fields(log=["a\0\0load=usual"])]) == b"log=aload=usual\0\0"
    assert parse_records(b"id=a\0\0id=b\0") == [{"id": ["a"]}]


def test_optional_types_get_the_names_that_repomd_uses():
    types = wanted_types(["comps", "presto", "filelists", "appstream"])
    assert {"primary", "group", "prestodelta", "filelists", "appdata-icons-64x64@2"} < set(types)
    assert "other" not in types
    assert wanted_types(["all"]) is None


def test_the_first_definition_holds_and_an_override_outranks_it(tmp_path):
    texts = {
        "repos/a.repo": "[x-$releasever]\ngitmeta=first\ngitmeta_trust=1\n",
        "repos/b.repo": "[x-42]\ngitmeta=second\n",
        "repos/c.repo": "not an ini file\n",
        "usr/share/dnf5/repos.override.d/o.repo": "[*]\ngitmeta=masked\n",
        "etc/dnf/repos.override.d/o.repo": "[x-*]\ngitmeta_trust=0\n",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    files = RepoFiles(tmp_path / "dnf.conf", [tmp_path / "repos"], tmp_path)
    options = files.read({"releasever": "42"})["x-42"].options
    assert options == {"gitmeta": "first", "gitmeta_trust": "0"}
    (tmp_path / "repos/c.repo").write_text("[y]\ngitmeta\n")
    with pytest.raises(UsageError, match=r"c\.repo, line 2"):
        files.read({})
