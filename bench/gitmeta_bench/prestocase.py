"""The case that started gitmeta: a small font's drpm saves less than it costs to find.

The font, its RPMs and its drpm are real. The repository around them is generated, and just
large enough for a prestodelta of over 400 kB.
"""

from pathlib import Path

from PIL import ImageFont

from gitmeta_bench import drpm, tools
from gitmeta_bench.inputs.generator import Profile, Repository
from gitmeta_bench.methods.full import Full
from gitmeta_bench.methods.gitmeta import Gitmeta
from gitmeta_bench.methods.presto import measure_packages
from gitmeta_bench.records import Spool
from gitmeta_bench.results import PrestoCase, PrestoWay
from gitmeta_bench.rpms import build_rpm
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.tools import createrepo_library
from gitmeta_bench.walk import one_update

_FONT = "aileron-fonts"
_WITH, _WITHOUT = ("primary", "prestodelta"), ("primary",)
REPOSITORY = Profile("presto", packages=4_600, changed_per_day=50, files_per_package=0, types=_WITH)


def unavailable() -> str | None:
    return tools.missing("rpmbuild", *drpm.TOOLS)


def _font_upgrade(folder: Path) -> drpm.Upgrade:
    """Two builds of the font that comes with Pillow. The second changes a stretch of glyphs."""
    shipped = ImageFont.load_default(14)
    assert isinstance(shipped, ImageFont.FreeTypeFont)
    path, font = f"/usr/share/fonts/{_FONT}/Aileron-Regular.ttf", shipped.font_bytes
    old, new = {path: font}, {path: font[:6000] + font[6000:6600][::-1] + font[6600:]}
    for version, files in (("1.0", old), ("1.1", new)):
        build_rpm(folder / version, _FONT, version, files=files)
    (upgrade,) = drpm.upgrades(Snapshot(folder / "1.0"), Snapshot(folder / "1.1"))
    return upgrade


def _primary_record(rpm: drpm.Rpm) -> str:
    createrepo_c = createrepo_library()
    package = createrepo_c.package_from_rpm(str(rpm.path), location_href=rpm.path.name)
    return str(createrepo_c.xml_dump_primary(package))


def presto_case(scratch: Path, around: Profile = REPOSITORY) -> PrestoCase:
    """The whole cost of the font's update, with and without drpms, with and without gitmeta."""
    upgrade = _font_upgrade(scratch / "rpms")
    delta = drpm.make_drpm(upgrade, scratch / "pool")
    packages = measure_packages({upgrade: delta}, scratch / "pool", scratch / "client")

    with Spool(scratch) as spool:
        repository = Repository(around, 0, spool)

        def write(day: str, rpm: drpm.Rpm) -> dict[tuple[str, ...], Snapshot]:
            repository.put("primary", _FONT, _primary_record(rpm))
            return {
                types: repository.write(scratch / types[-1] / day, types)
                for types in (_WITHOUT, _WITH)
            }

        before = write("before", upgrade.old)
        repository.next_day()
        repository.put("prestodelta", _FONT, delta.record())
        after = write("after", upgrade.new)

    ways = []
    for method, suffix in ((Full, ""), (Gitmeta, " with gitmeta")):
        for name, types, package_bytes in (
            ("RPM", _WITHOUT, packages.rpm_bytes),
            ("drpm", _WITH, packages.drpm_bytes),
        ):
            series = Series("generated", "the presto case", (before[types], after[types]), types)
            metadata_bytes = one_update(method, series, scratch / "update").bytes
            ways.append(
                PrestoWay(
                    name=name + suffix, metadata_bytes=metadata_bytes, package_bytes=package_bytes
                )
            )
    listing = after[_WITH].path(after[_WITH].repomd.records["prestodelta"])
    return PrestoCase(
        rpm_size=upgrade.new.path.stat().st_size,
        drpm_size=delta.size,
        prestodelta_size=listing.stat().st_size,
        ways=ways,
    )
