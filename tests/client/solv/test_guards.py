"""Whatever cannot be patched with certainty is left to dnf, and nothing else is harmed.

`Machine.update` checks every time that each cache is either equal to a fresh one or ignored.
"""

import os
import signal
from pathlib import Path

import pytest

from gitmeta_client.solv import patch, state
from gitmeta_client.solv.job import Patched
from gitmeta_format.errors import BadData
from tests.client.solv import reference
from tests.client.solv.machine import ALL, Machine
from tests.support import repos
from tests.support.trees import repomd_of, write_tree

OLD = repos.metadata({"a": 1, "b": 1, "c": 1})
NEW = repos.metadata({"a": 1, "b": 2, "c": 1, "d": 1})
ID_A, ID_D = (repos.pkgid(name, 1).encode() for name in "ad")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path).start(OLD)


def edited(content, old, new, *types):
    assert all(old in content[type] for type in types)
    return {**content, **{type: content[type].replace(old, new, 1) for type in types}}


def files_beside(machine):
    return {path.name: path.read_bytes() for path in machine.solv.primary.parent.iterdir()}


def test_a_patch_keeps_modes_leaves_no_drafts_and_shows_in_status(machine):
    machine.solv.primary.chmod(0o640)
    assert state.describe(machine.solv) == "ready"
    assert str(machine.pull(NEW)) == "patched the solv cache of filelists, primary, updateinfo"
    assert state.describe(machine.solv) == "in use for filelists, primary, updateinfo"
    assert machine.solv.primary.stat().st_mode & 0o777 == 0o640
    assert set(files_beside(machine)) == {"r-gitmeta.solvx", *(path.name for path in machine.solv)}


FAKE = b"<![CDATA[<update >]]></id>"
UNUSUAL = {
    "checksum of its own": ("filelists", edited(NEW, ID_D, ID_A, "primary", "filelists")),
    "its checksum has not": ("filelists", edited(NEW, b"/share/a<", b"/share/z<", "filelists")),
    "no new list": ("filelists", edited(NEW, ID_D, b"0" * 64, "filelists")),
    "two lists": ("filelists", edited(NEW, ID_D, repos.pkgid("b", 2).encode(), "filelists")),
    "other things": ("filelists", edited(NEW, b"/d</file>", b"/d</file><url>u</url>", "filelists")),
    "begins in an unusual": ("updateinfo", edited(NEW, b"UTF-8", b"ISO-8859-1", "updateinfo")),
    "unusual way": ("updateinfo", edited(NEW, b"?>", b"?><!DOCTYPE updates>", "updateinfo")),
    "between its": ("updateinfo", edited(NEW, b"</update>", b"</update><!-- -->", "updateinfo")),
    "something unusual": ("updateinfo", edited(NEW, b"</id>", FAKE, "updateinfo")),
    "no records": ("updateinfo", {**NEW, "updateinfo": b"<updates/>"}),
    "did not write it": ("updateinfo", {type: NEW[type] for type in ("primary", "filelists")}),
}


@pytest.mark.parametrize("reason", UNUSUAL)
def test_unusual_xml_is_left_to_dnf(machine, reason):
    type, content = UNUSUAL[reason]
    patched = machine.update(content)
    assert list(patched.skipped) == [type]
    assert reason in patched.skipped[type]
    assert f"dnf parsed {type}: {patched.skipped[type]}" in state.describe(machine.solv)


def test_a_record_inside_a_comment_is_noticed_in_either_version(machine):
    hidden = b"<!-- </package><package ></package><package > --></package>"
    content = edited(NEW, b"</package>", hidden, "primary")
    assert "only looks like a record" in machine.update(content).skipped["primary"]
    assert "different numbers" in machine.update(NEW).skipped["primary"]


def test_a_list_that_was_there_before_its_package_is_left_to_dnf(tmp_path):
    machine = Machine(tmp_path).start({**OLD, "filelists": NEW["filelists"]})
    assert "no new list" in machine.update(NEW).skipped["filelists"]


def test_a_filelists_cache_with_other_keys_is_left_to_dnf(tmp_path):
    old = edited(OLD, b"/a</file>", b"/a</file><url>u</url>", "filelists")
    new = edited(NEW, b"/a</file>", b"/a</file><url>u</url>", "filelists")
    assert "other things" in Machine(tmp_path).start(old).update(new).skipped["filelists"]


# A file without user data ends with the checksum of its repomd.xml.
SHORTENED = "damaged page" if reference.HAS_USERDATA else "another repomd.xml"


def foreign(data):
    return data[:56] + bytes(32) + data[88:] if data[7] == 9 else data[:-32] + bytes(32)


@pytest.mark.parametrize(
    ("type", "damage", "reason"),
    [
        ("primary", lambda data: data[:7] + b"\x0a" + data[8:], "unknown format (version 10"),
        ("filelists", lambda data: data[:35] + b"\x3c" + data[36:], "unknown format"),
        ("primary", foreign, "another repomd.xml"),
        ("filelists", foreign, "another repomd.xml"),
        ("updateinfo", foreign, "another repomd.xml"),
        ("primary", lambda data: data[:-1], SHORTENED),
        ("filelists", lambda data: data[:-1], SHORTENED),
        ("updateinfo", lambda data: data[:150] + data[-32:], "cut short"),
        ("primary", lambda data: b"", "cut short"),
    ],
)
def test_a_cache_that_is_foreign_or_damaged_is_not_touched(machine, type, damage, reason):
    path = getattr(machine.solv, type)
    path.write_bytes(damage(path.read_bytes()))
    before = path.read_bytes()
    assert reason in machine.pull(NEW).skipped[type]
    assert path.read_bytes() == before


def test_types_without_a_cache_are_passed_over(machine):
    machine.solv.filelists.unlink()
    assert machine.update(NEW)[:2] == (("primary", "updateinfo"), {})
    machine.solv.primary.unlink()
    assert machine.update(OLD)[:2] == ((), {})
    assert state.describe(machine.solv) == "ready"


def test_xml_that_gitmeta_did_not_frame_comes_from_the_store(tmp_path):
    machine = Machine(tmp_path).start(OLD, for_libsolv=False)
    assert machine.update(NEW).types == ALL


def test_a_store_that_holds_other_xml_is_not_believed(tmp_path):
    machine = Machine(tmp_path).start(OLD, for_libsolv=False)
    lie = {**OLD, "updateinfo": NEW["updateinfo"]}  # which would hide the new advisory
    machine.tree = write_tree(machine.objects, lie, repomd_of(OLD))
    assert "the store does not hold" in machine.update(NEW).skipped["updateinfo"]


@pytest.mark.parametrize("in_process", [False, True])
def test_a_snapshot_that_fails_verification_changes_nothing(machine, in_process):
    machine.in_process = in_process
    before = files_beside(machine)
    with pytest.raises(BadData, match="filelists"):
        machine.pull({**NEW, "filelists": OLD["filelists"]}, repomd=repomd_of(NEW))
    assert files_beside(machine) == before
    assert machine.accepted() == ALL


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_after_an_interruption_each_cache_is_right_or_ignored(machine, monkeypatch, renames):
    install, allowed = patch._install, iter(range(renames))

    def interrupted(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        install(*arguments)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(patch, "_install", interrupted)
        machine.pull(NEW)
    assert machine.accepted() == ALL[:renames]
    (machine.solv.primary.parent / ".draft-r.solv").write_bytes(b"left by a kill")
    machine.update(repos.metadata({"a": 2, "d": 1}))
    assert machine.update(OLD).types == ALL
    assert not any(name.startswith(".") for name in files_beside(machine))


def test_a_crash_of_the_worker_is_survived_even_where_a_broken_pipe_kills(machine):
    def crash(solv_patch):
        os.kill(solv_patch._worker._process.pid, signal.SIGSEGV)
        solv_patch._worker._process.wait()

    previous = signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as dnf sets it
    try:
        patched = machine.update(NEW, before_commit=crash)
    finally:
        signal.signal(signal.SIGPIPE, previous)
    assert patched.skipped == dict.fromkeys(ALL, "patching failed (signal 11)")


def test_a_worker_that_hangs_is_ended(machine, monkeypatch):
    monkeypatch.setattr(patch, "WORKER_SECONDS", 0.2)
    pids = []

    def hang(solv_patch):
        pids.append(solv_patch._worker._process.pid)
        os.kill(pids[0], signal.SIGSTOP)

    assert "took more than" in machine.update(NEW, before_commit=hang).skipped["primary"]
    assert not Path(f"/proc/{pids[0]}").exists()


def test_a_library_that_cannot_be_loaded(machine, monkeypatch, tmp_path):
    (tmp_path / "libsolvext.so.1").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "libsolv cannot be used" in machine.pull(NEW).skipped["primary"]
    assert machine.accepted() == ()


def test_after_an_upgrade_of_libsolv_dnf_parses_once(machine):
    state.remember(machine.solv, Patched(ALL, {}, "0.7.0"))
    assert "libsolv has changed from 0.7.0" in machine.update(NEW).skipped["primary"]
    assert machine.update(OLD).types == ALL


def with_long_lists(versions, files=4000):
    """Each package has a list of about 0.8 MB."""
    content = repos.metadata(versions)
    long = b"".join(b"<file>/d/%0200d</file>" % number for number in range(files))
    return {**content, "filelists": content["filelists"].replace(b"<file>", long + b"<file>")}


def test_garbage_is_left_to_an_idle_run_at_first_and_then_to_any(tmp_path):
    machine = Machine(tmp_path).start(with_long_lists({"a": 1, "b": 1, "c": 1}))
    outcomes = [machine.pull(with_long_lists({"a": n, "b": 1, "c": 1})) for n in range(2, 6)]
    assert [each.is_untidy for each in outcomes[:2]] == [False, True]
    assert "too much garbage" in outcomes[2].skipped["filelists"]


def test_an_idle_run_discards_only_the_cache_that_was_untidy(tmp_path):
    machine = Machine(tmp_path).start(with_long_lists({"a": 1, "b": 1, "c": 1}))
    state.discard_untidy(machine.solv)
    assert machine.pull(with_long_lists({"a": 2, "b": 2, "c": 1})).is_untidy
    state.discard_untidy(machine.solv)
    assert machine.accepted() == ("primary", "updateinfo")
    reference.build(machine.folder, machine.solv)
    state.discard_untidy(machine.solv)
    assert machine.accepted() == ALL


def test_a_change_of_most_of_a_large_file_is_left_to_dnf(machine):
    huge = with_long_lists({"e": 1}, files=45000)
    assert machine.pull(huge).skipped == {"filelists": "too much has changed"}
