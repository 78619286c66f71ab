import pytest

from gitmeta_bench import dnfrace
from gitmeta_bench.link import Shape
from gitmeta_bench.methods.base import WrongResult
from gitmeta_bench.results import DnfRun


@pytest.mark.slow
def test_every_lap_starts_a_day_behind_and_a_fallback_is_not_timed(tiny, tmp_path):
    with dnfrace.racing(tiny, tmp_path / "race") as race:
        run = race.compare(dnfrace.MAKECACHE, Shape(100, 1), repeats=1)
        assert run.full_bytes > tiny.newest.repomd.download_bytes() > 3 * run.gitmeta_bytes
        assert "primary" in race.patched_caches()
        assert race.lap(("search", "lib"), gitmeta=True).requests == 0
        race.rewind(True)
        assert race.lap(dnfrace.MAKECACHE, gitmeta=True).bytes == run.gitmeta_bytes

        race.rewind(True)
        race.roots[True].set_plugin(enabled=0)
        with pytest.raises(WrongResult, match="did not use gitmeta"):
            race.lap(dnfrace.MAKECACHE, gitmeta=True)


@pytest.mark.parametrize(
    ("seconds", "size", "mbit"), [(7, 100_000, 80), (4, 100_000, None), (7, 30_000_000, 0)]
)
def test_break_even(seconds, size, mbit):
    run = DnfRun(
        command="makecache",
        link="no limit",
        full_seconds=5,
        gitmeta_seconds=seconds,
        full_cpu_seconds=0,
        gitmeta_cpu_seconds=0,
        full_bytes=20_100_000,
        gitmeta_bytes=size,
    )
    assert dnfrace.break_even_mbit(run) == mbit
