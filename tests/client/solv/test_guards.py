"""Whatever cannot be patched with certainty is left to dnf, and nothing else is harmed.

`Machine.update` checks every time that each cache is either equal to a fresh one or ignored.
"""

import os
import threading

import pytest

from gitmeta_client.solv import library, patch, seals
from gitmeta_client.solv.layout import Reader, read_layout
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


def test_a_patch_keeps_modes_and_leaves_one_seal_for_each_cache(machine):
    machine.solv.primary.chmod(0o640)
    assert machine.pull(NEW).types == ALL
    assert machine.solv.primary.stat().st_mode & 0o777 == 0o640
    assert len(files_beside(machine)) == 6
    assert [cache.stat().st_nlink for cache in machine.solv] == [2, 2, 2]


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
}


@pytest.mark.parametrize("reason", UNUSUAL)
def test_unusual_xml_is_left_to_dnf(machine, reason):
    type, content = UNUSUAL[reason]
    patched = machine.update(content)
    assert list(patched.skipped) == [type]
    assert reason in patched.skipped[type]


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


def flip(path, at):
    """Change one bit, as a failing disk does: the file's size and time stay."""
    before = path.stat()
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, at)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), at)
    os.utime(str(path), ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("type", ALL)
@pytest.mark.parametrize("patches", [0, 1])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9])
def test_one_changed_bit_ends_with_the_next_change(machine, type, patches, share):
    for _ in range(patches):
        machine.pull(repos.metadata({"a": 1, "b": 3}))
    cache = getattr(machine.solv, type)
    flip(cache, int(share * cache.stat().st_size))
    assert type in machine.update(NEW).skipped
    assert machine.update(OLD).types == ALL


def test_damage_that_dnf_has_written_into_a_new_file_is_not_sealed(machine):
    needs_a_file = b'<format><rpm:requires><rpm:entry name="/bin/sh"/></rpm:requires></format>'
    machine.pull(edited(OLD, b"<format/>", needs_a_file, "primary"))
    flip(machine.solv.primary, machine.solv.primary.read_bytes().index(b"A package"))
    with machine.sealing():
        reference.add_file_provides(machine.folder, machine.solv)
    assert machine.solv.primary.stat().st_nlink == 1
    assert "damaged" in machine.update(NEW).skipped["primary"]


def test_after_a_patch_that_was_cut_off_dnf_parses_once(machine):
    machine.solv.updateinfo.with_name(f".draft-{machine.solv.updateinfo.name}").touch()
    assert machine.update(NEW).skipped == {"updateinfo": "the last patch was cut off"}
    assert machine.update(OLD).types == ALL


def test_a_cache_that_dnf_built_unseen_is_left_to_it_once(tmp_path):
    machine = Machine(tmp_path)
    machine.pull(OLD)
    reference.build(machine.folder, machine.solv)
    assert "did not see dnf build" in machine.update(NEW).skipped["primary"]
    assert machine.update(OLD).types == ALL


def test_a_cache_of_another_repomd_is_not_touched(machine):
    before = files_beside(machine)
    machine.pull(NEW, for_libsolv=False)
    assert "another repomd.xml" in machine.pull(NEW).skipped["primary"]
    assert files_beside(machine) == before


@pytest.mark.parametrize(
    ("at", "byte", "reason"), [(7, b"\x0a", "version 10"), (35, b"\x3c", "flags 60")]
)
def test_an_unknown_format_is_refused(machine, at, byte, reason):
    data = machine.solv.primary.read_bytes()
    with pytest.raises(seals.Unpatchable, match=f"unknown format.*{reason}"):
        read_layout(Reader(data[:at] + byte + data[at + 1 :]))


def test_types_without_a_cache_are_passed_over(machine):
    machine.solv.filelists.unlink()
    assert machine.update(NEW)[:2] == (("primary", "updateinfo"), {})
    machine.solv.primary.unlink()
    assert machine.update(OLD)[:2] == ((), {})


def test_xml_that_gitmeta_did_not_frame_comes_from_the_store(tmp_path):
    machine = Machine(tmp_path).start(OLD, for_libsolv=False)
    assert machine.update(NEW).types == ALL


def test_a_store_that_holds_other_xml_is_not_believed(tmp_path):
    machine = Machine(tmp_path).start(OLD, for_libsolv=False)
    lie = {**OLD, "updateinfo": NEW["updateinfo"]}  # which would hide the new advisory
    machine.tree = write_tree(machine.objects, lie, repomd_of(OLD))
    assert "the store does not hold" in machine.update(NEW).skipped["updateinfo"]


def test_a_snapshot_that_fails_verification_changes_nothing(machine):
    before = files_beside(machine)
    with pytest.raises(BadData, match="filelists"):
        machine.pull({**NEW, "filelists": OLD["filelists"]}, repomd=repomd_of(NEW))
    assert files_beside(machine) == before
    assert machine.accepted() == ALL


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_after_an_interruption_each_cache_is_right_or_ignored(machine, monkeypatch, renames):
    install, allowed = seals.stamp, iter(range(renames))

    def interrupted(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        install(*arguments)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(seals, "stamp", interrupted)
        machine.pull(NEW)
    assert len(machine.accepted()) == renames
    (machine.solv.primary.parent / ".draft-r.solv").write_bytes(b"left by a kill")
    machine.update(repos.metadata({"a": 2, "d": 1}))
    assert machine.update(OLD).types == ALL
    assert not any(name.startswith(".draft") for name in files_beside(machine))


def test_a_patch_that_hangs_is_not_waited_for(machine, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(patch, "LONGEST_WAIT_SECONDS", 0)
    monkeypatch.setattr(patch.Primary, "write", lambda *_: released.wait())
    assert "took more than" in machine.update(NEW).skipped["primary"]
    released.set()


def test_a_fault_in_the_patcher_leaves_the_caches_to_dnf(machine, monkeypatch):
    monkeypatch.setattr(patch, "Primary", None)
    skipped = machine.update(NEW).skipped
    assert "TypeError" in skipped["primary"]
    assert skipped["filelists"] == "primary was not patched"


def test_a_library_that_cannot_be_loaded(machine, monkeypatch):
    monkeypatch.setitem(library._SIGNATURES, "absent_function", (None, []))
    monkeypatch.setattr(library, "_library", library._library.__wrapped__)
    assert "libsolv cannot be used" in machine.pull(NEW).skipped["primary"]
    assert machine.accepted() == ()


def test_after_an_upgrade_of_libsolv_dnf_parses_once(machine, monkeypatch):
    monkeypatch.setattr(library, "version", lambda: "0.7.99")
    assert "another version of libsolv" in machine.update(NEW).skipped["primary"]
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


def test_a_change_of_most_of_a_large_file_is_left_to_dnf(machine):
    huge = with_long_lists({"e": 1}, files=45000)
    assert machine.pull(huge).skipped == {"filelists": "too much has changed"}
