"""Each shell block of the manual runs as it is written, and does what its page says."""

import contextlib
import re
import shutil
from typing import NamedTuple

import pytest

from gitmeta_bench.rpms import build_rpm
from tests.manual import world
from tests.manual.pages import PAGES, shell_blocks
from tests.support.server import Server
from tests.support.web import Site

# A block with one of these is not run here, for this reason.
NOT_RUN = {
    "docker ": "it needs a container engine; test_image.py does the same with buildah",
    "systemctl ": "it needs a running systemd",
    "aws s3 ": "it needs an object store",
    "subscription-manager ": "it needs a subscription",
    "make ": "CI runs these targets itself, except those of benchmarks",
    "pytest ": "CI runs these tests itself",
    "gitmeta bench": "it takes minutes; tests/bench runs each of these commands on less data",
}
PIN = "curl -fsS -o /etc/yum.repos.d/p.repo https://meta.example.com/repos/el-9/prod.repo\n"
MACHINE = f"{PIN}dnf install kernel xz web"
PLUGIN = """
printf '[baseos]\\nbaseurl=https://mirror.example.org/el/9/BaseOS\\n' >/etc/yum.repos.d/b.repo
printf '[main]\\nserver=https://meta.example.com\\n' >machine/plugins.d/gitmeta.conf
"""
BUNDLES = """
gitmeta bundle create el-9 prod march.tar
gitmeta tag el-9 prod staging
"""
BACKUP = """
git -C "$GITMETA_DATA/releases/el-9/el-9.git" bundle create /backup/el-9.bundle --all
export GITMETA_DATA=restored
"""
WATCH = """
gitmeta sync --watch &
trap "kill $!" EXIT
until curl -fs -X POST -H "Authorization: Bearer $TOKEN" \\
    https://meta.example.com/api/v1/releases/el-9/sync; do kill -0 $!; sleep 0.1; done
"""


class Recipe(NamedTuple):
    shows: str  # a pattern for the output of the block and of `after`
    before: str = ""
    after: str = ""
    status: int = 0


# By a text that only this block has, or only blocks that do the same.
RECIPES = {
    "dnf --enablerepo=gitmeta upgrade": Recipe("gitmeta: baseos: fetched", PLUGIN),
    "gitmeta audit el-9 prod   ": Recipe(r"xz\S* is blocked.*prod lacks no security fix"),
    "sync el-9/baseos --from": Recipe("First snapshot: 2 packages", "export GITMETA_DATA=new"),
    "gitmeta import": Recipe(r"gitmeta=\S*fedora-42.git#baseos", PLUGIN),
    "gitmeta status": Recipe("el-9/baseos +fresh +3"),
    "channels/baseos/sync": Recipe(r'"channels":\["baseos"\]', WATCH),
    "channels/tools/rpms": Recipe('"nevra":"hello-1-1.noarch".*"new":true'),
    "audit el-9 prod\n": Recipe("CVE-2026-1111 +critical.*prod lacks the fixes for 2 CVEs"),
    "--installed -\n$": Recipe("the machine lacks the fixes for 2 CVEs", MACHINE),
    "--fail-on important": Recipe("CVE-2026-1111", status=3),
    "tags/prod/audit": Recipe('CVE-2026-1111,critical.*"id":"CVE-2026-1111"', MACHINE),
    "gitmeta-client status": Recipe("gitmeta is on"),
    "#baseos' out/": Recipe("primary.xml", after="ls out/repodata"),
    "pull --exact": Recipe(
        "same", after="cmp /srv/{mirror,pub}/el/9/BaseOS/repodata/repomd.xml && echo same"
    ),
    "tree /srv/pub": Recipe("gitmeta.d\ngitmeta.txt", after="ls /srv/pub/el/9/BaseOS"),
    "take that back": Recipe(r"\+ web-2-1.noarch.*\+ xz-5.4.6-1.noarch \(the last good"),
    "prod~1 --dry-run": Recipe("this was a dry run"),
    "tag el-9 prod latest": Recipe(r"baseos: prod \w+, was"),
    "--remove podman": Recipe(r"held: kernel\*\n$", after="echo held: $(gitmeta hold el-9 prod)"),
    "CVE-2026-1111 --dry-run": Recipe(r"\+ web-2-1.noarch \(for CVE-2026-1111\).*dry run"),
    "CVE-2024-3094": Recipe(r"\+ xz-5.4.6-1.noarch \(the last good build\).*is blocked"),
    "distro-sync": Recipe(
        "blocked: xz-5.6.0.*Downgraded:\n +xz-5.4.6", f"{MACHINE}\ngitmeta block el-9 'xz-5.6.*'"
    ),
    "packages fetch": Recipe("baseos.*2 .*would"),
    "bundle create el-9": Recipe("april.tar"),
    "bundle load": Recipe(
        "web.*2-1",
        f"{BUNDLES}gitmeta bundle create el-9 prod april.tar --since march.tar\n"
        "export GITMETA_DATA=inner",
        "gitmeta diff el-9 prod~1 prod",
    ),
    "gitmeta log": Recipe("upgraded +kernel-1-1.noarch -> kernel-2.*SA-1.*upgraded web"),
    "el-9/prod.repo": Recipe("web-0:1-1", after="dnf repoquery web"),
    "^dnf upgrade": Recipe(
        "docker-ce is pinned, and cannot be had",
        f"{PLUGIN}printf 'gitmeta_trust=1\\npin=el-9/prod\\n' >>machine/plugins.d/gitmeta.conf\n"
        "printf '[docker-ce]\\nbaseurl=https://mirror.example.org/no\\n' >/etc/yum.repos.d/d.repo",
        status=1,
    ),
    "changed on Tuesday": Recipe('podman-2-1.*"id":"SA-1".*"changed":true'),
    "gitmeta publish": Recipe(
        "primary",
        after='gitmeta-client pull "file://$PWD/srv/gitmeta/git/el-9.git#baseos" o\nls o/*',
    ),
    "install=ngnix": Recipe(r"did you mean nginx\?"),
    "reposdir=/etc/slice.d upgrade": Recipe(
        "Upgraded:.*web-2", f"{MACHINE}\ngitmeta tag el-9 prod staging"
    ),
    "rpmspec": Recipe("git-0:1.*nginx-0:1", after="dnf -q --setopt=reposdir=/etc/mock repoquery"),
    "gitmeta lock el-9": Recipe(
        "Installed:.*nginx-1", after="dnf --setopt=reposdir=. install nginx"
    ),
    "gitmeta locks": Recipe(
        r"expires 2\S*\nlock.* kB\n$",
        "gitmeta lock el-9 --at prod --install git --expires 9d --url https://meta.example.com",
    ),
    "gitmeta check el-9": Recipe("el-8/baseos.*el-9/baseos"),
    "bundle create /backup": Recipe(
        "release-moves/prod", after="git bundle list-heads /backup/el-9.bundle"
    ),
    "git init --bare": Recipe("prod.*staging", BACKUP, "gitmeta tag el-9"),
    "gitmeta rename": Recipe("alma-9/baseos-x86_64 +fresh", after="gitmeta status"),
    "gitmeta retire": Recipe("left: el-9\n", after="echo left: $(ls $GITMETA_DATA/releases)"),
}
SCRIPTS = [
    (page.stem, script)
    for page in PAGES
    if page.name != "tutorial.md"  # ship/test_tutorial.py runs that
    for script in ("".join(command.text for command in block) for block in shell_blocks(page))
    if not any(re.search(rf"^[^#\n]*\b{text}", script, re.MULTILINE) for text in NOT_RUN)
]


def keys_of(script):
    return [key for key in RECIPES if re.search(key, script)]


def test_each_block_has_one_recipe_and_each_recipe_a_block():
    assert [script for _, script in SCRIPTS if len(keys_of(script)) != 1] == []
    assert {key for _, script in SCRIPTS for key in keys_of(script)} == set(RECIPES)


@pytest.fixture(scope="module")
def original(tmp_path_factory, key):
    folder = tmp_path_factory.mktemp("manual")
    with contextlib.closing(Site(folder / "upstream")) as upstream:
        world.fill(server := Server(folder / "data"), upstream, key)
        yield server.data, upstream


@pytest.mark.parametrize(("page", "script"), SCRIPTS, ids=[page for page, _ in SCRIPTS])
def test_recipe(original, server, key, tmp_path, page, script):
    (data, upstream), recipe = original, RECIPES[keys_of(script)[0]]
    shutil.copytree(data, server.data, dirs_exist_ok=True)
    if "/rpms/" in script:
        build_rpm(tmp_path, "hello", "1")
        (tmp_path / "rpms").mkdir()
        server.configure(world.settings(upstream, key, tmp_path / "rpms"))
    if "meta.example.com" in recipe.before + script:
        server.start("--workers=1")
    reader = world.Reader(tmp_path, server, upstream, key)
    # Debian's dnf has no config-manager, and a lock's name is known only once it is made.
    script = re.sub("dnf config-manager.*", "", script)
    script = re.sub(r"lock-\w{12}", "$(gitmeta locks el-9 | cut -d' ' -f1)", script)
    script = script.replace("at=2026-03-31", "at=2100-01-01")  # the tags have moved only today
    if recipe.status:
        script = f"status=0; {script.strip()} || status=$?; [ $status = {recipe.status} ]"
    whole = f"{recipe.before}\necho THE RECIPE\n{script}\n{recipe.after}"
    output = reader.run(whole).partition("THE RECIPE\n")[2]
    assert re.search(recipe.shows, output, re.DOTALL), output
