import createrepo_c

from gitmeta_bench.inputs.copies import multiply


def packages(snapshot):
    reader = createrepo_c.RepositoryReader.from_path(str(snapshot.folder))
    return {(p.name, p.release, p.pkgId, len(p.files)) for p in reader.iter_packages()}


def test_copies_are_distinct_packages_and_a_day_rebuilds_some(tiny, tmp_path):
    original = packages(tiny.newest)
    first, second = map(packages, multiply(tiny.newest, 3, 5, 2, tmp_path).snapshots)
    assert original < first
    assert len({p[0] for p in first}) == len({p[2] for p in first}) == 3 * len(original)
    assert sum(p[3] for p in second) == 3 * sum(p[3] for p in original) > 0
    assert len(second - first) == 5
    assert {p[0] for p in second - first} == {p[0] for p in first - second}
