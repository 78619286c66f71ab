import pytest

from gitmeta_format.compression import frames
from gitmeta_format.errors import BadData
from gitmeta_format.outline import Outline, outline
from gitmeta_format.repodata import RepodataWriter
from tests.support import repos
from tests.support.trees import MemoryObjects, snapshot_of

BOTH = pytest.mark.parametrize("for_libsolv", [False, True])


def write(folder, tree, on_verified=None, **options):
    with RepodataWriter(folder / "repodata", tree, **options) as writer:
        writer.add(tree.types, on_verified)
        writer.finish()


@pytest.fixture
def objects():
    return MemoryObjects()


@BOTH
def test_only_changed_shards_are_read_again(tmp_path, objects, for_libsolv):
    write(tmp_path, snapshot_of(objects, repos.on_day(0)), for_libsolv=for_libsolv)
    old = set(objects.contents)
    tree = snapshot_of(objects, repos.on_day(1))
    shards = {id for type in tree.types for _, id in tree.file(type).shards}
    objects.asked.clear()
    write(tmp_path, tree, for_libsolv=for_libsolv)
    assert repos.read_repo(tmp_path) == repos.on_day(1)
    assert shards & objects.asked == shards - old != set()


def test_zstd_is_only_for_what_libsolv_reads(tmp_path, objects):
    content = {**repos.on_day(0), "group": b"<comps/>", "prestodelta": b""}
    write(tmp_path, snapshot_of(objects, content), for_libsolv=True)
    suffixes = {type: repos.file_of(tmp_path, type).suffix for type in content}
    assert suffixes == {**dict.fromkeys(content, ".zst"), "group": ".gz"}
    assert list(repos.read_repo(tmp_path).items()) == list(content.items())


def test_gzip_is_written_where_libsolv_cannot_read_zstd(tmp_path, objects, monkeypatch):
    monkeypatch.setattr(frames, "libsolv_reads_zstd", lambda: False)
    write(tmp_path, snapshot_of(objects, repos.on_day(0)), for_libsolv=True)
    assert repos.file_of(tmp_path, "primary").suffix == ".gz"


@BOTH
def test_files_in_the_other_compression_are_replaced(tmp_path, objects, for_libsolv):
    write(tmp_path, snapshot_of(objects, repos.on_day(0)), for_libsolv=not for_libsolv)
    write(tmp_path, snapshot_of(objects, repos.on_day(1)), for_libsolv=for_libsolv)
    assert repos.read_repo(tmp_path) == repos.on_day(1)
    assert len(list(tmp_path.glob("repodata/*"))) == 5


@BOTH
def test_damage_anywhere_in_the_old_file_is_not_copied(tmp_path, objects, for_libsolv):
    tree = snapshot_of(objects, {"primary": repos.on_day(0, packages=3)["primary"]})
    write(tmp_path, tree, for_libsolv=for_libsolv)
    good = repos.file_of(tmp_path, "primary").read_bytes()
    for at in [*range(50), *range(50, len(good), 23)]:
        damaged = good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]
        repos.file_of(tmp_path, "primary").write_bytes(damaged)
        write(tmp_path, tree, for_libsolv=for_libsolv)
        assert repos.read_repo(tmp_path) == {"primary": repos.on_day(0, packages=3)["primary"]}


@BOTH
def test_a_wrong_shard_changes_nothing_and_is_not_announced(tmp_path, objects, for_libsolv):
    write(tmp_path, snapshot_of(objects, repos.on_day(0)), for_libsolv=for_libsolv)
    before, old = sorted(tmp_path.glob("repodata/*")), set(objects.contents)
    tree = snapshot_of(objects, repos.on_day(1))
    changed = next(id for _, id in tree.file("filelists").shards if id not in old)
    objects.contents[changed] += b" "
    announced = []
    with pytest.raises(BadData, match="filelists in the snapshot has the wrong checksum"):
        write(tmp_path, tree, announced.append, for_libsolv=for_libsolv)
    assert "primary" in {file.type for file in announced} <= {"updateinfo", "primary"}
    assert sorted(tmp_path.glob("repodata/*")) == before


@pytest.mark.parametrize("keep", [False, True])
def test_zchunk_files_can_stay(tmp_path, objects, keep):
    (tmp_path / "repodata").mkdir()
    zchunk, other = tmp_path / "repodata/1-primary.xml.zck", tmp_path / "repodata/2-primary.xml.gz"
    zchunk.touch()
    other.touch()
    write(tmp_path, snapshot_of(objects, repos.on_day(0)), keep_zchunk=keep)
    assert (zchunk.exists(), other.exists()) == (keep, False)


def test_a_gzip_member_must_end_where_it_says():
    member = frames.make_member("0" * 40, b"text", 1)
    with pytest.raises(BadData, match="length"):
        frames.Gzip(1).open(member + member)


def test_outlines():
    assert outline("primary", b"<package\ttype=''><packager/></package><package>") == (2, True)
    assert outline("updateinfo", b"<updates><update/><updated/><package >") == Outline(1, False)
