"""A few days of a server's life, which any version can play, and ways to look at the result.

Each day upstream replaces every package of the release `r`, and deletes the old RPMs.
"""

import contextlib
import json
import re
import shlex
import shutil
import urllib.request
from pathlib import PurePath

from gitmeta_format.repomd import parse_repomd
from tests.support import repos
from tests.support.fleet import Rpm, advisory

CHANNEL_STORY = (
    "day 1",
    "packages fetch r/base",  # the first release fetches none when it moves a tag
    "packages fetch r/apps",
    "tag r/base prod latest -m approved",
    "tag r/apps prod latest",
    "tag r/base qa prod",
    "tag r/base gone latest",
    "day 2",
    "sync r/base",
    "packages fetch r/base --at 2026-01-02",
    "tag r/base qa latest -m 'second try'",
    "tag r/base gone --delete",
    "tag r/base",
    "tag r/base qa --moves",
    "log r/base",
    "log r/base --package bash",
    "log r/apps --advisory CVE-2026-1002",
    "diff r/base prod qa",
    "diff r/apps",
    "packages prune --dry-run",
    "check r/base",
)
LOCK = "lock r --at staging --url http://127.0.0.1:1"
FLEET_STORY = (
    "tag r staging latest",
    "tag r prod staging -m 'passed QA'",  # which so far was a tag of each channel
    "tag r prod prod~1",
    "hold r prod 'kernel*' bash",
    "hold r prod --remove bash",
    LOCK,
    "tag r trial staging",
    "tag r/apps trial 2026-01-01",
    "tag r trial --delete",
    "sync s/first --from {folder}/upstream/base --date 2026-01-02",
    "sync s/retired --from {folder}/upstream/apps --date 2026-01-02",
    "sync s/stays --from {folder}/upstream/apps --date 2026-01-02",
    "tag s prod latest",
    "day 3",
    "sync s/first --from {folder}/upstream/base --date 2026-01-03",
    "tag s/first prod latest",
    "rename s/first s/renamed",
    "retire s/retired",
    "pick r prod --advisory CVE-2026-1003",
    "tag r prod staging --dry-run",
    "bundle create r prod {folder}/prod.tar",
    "bundle load {folder}/prod.tar --dry-run",
    "hold r prod",
    "tag r",
    "tag r prod",
    "tag r prod --moves",
    "tag r/base prod --moves",
    "tag s prod --moves",
    "log r",
    "diff r prod staging",
    "packages fetch r --at prod",
    "status",
    "check",
)
# What `prod` lists when the story ends, and after a promotion of `staging`.
PICKED = "bash-1 editor-1 kernel-1 ssl-3 web-3"
PROMOTED = "bash-2 editor-2 kernel-1 ssl-3 web-3"
ALL_OF_DAY = "bash-{0} editor-{0} kernel-{0} ssl-{0} web-{0}"
CHANNELS = "base", "apps"


class Played:
    """A data folder on which a story was played, and what each of its lines printed."""

    def __init__(self, server, story):
        self.folder = server.data.parent
        configure(server)
        self.printed = play(server, *story)
        shutil.rmtree(self.folder / "upstream")

    def copy_to(self, server):
        shutil.copytree(self.folder / "data", server.data, dirs_exist_ok=True)
        configure(server)
        return server


def configure(server, more=""):
    table = '[channels."r/{0}"]\nbaseurl = "{1}/upstream/{0}"\nkeep_packages = true\n{2}\n'
    server.configure("".join(table.format(name, server.data.parent, more) for name in CHANNELS))


def play(server, *lines):
    """Run each line as a command, and return what it printed. `day N` publishes and syncs."""
    folder, printed = server.data.parent, {}
    for line in lines:
        words = [word.format(folder=folder) for word in shlex.split(line)]
        if words[0] == "day":
            _publish(folder / "upstream", int(words[1]))
            words = ["sync", "--date", f"2026-01-0{words[1]}"]
        printed[line] = server.run(*words).stdout.replace(str(folder), "{folder}")
    return printed


def _publish(upstream, day):
    base = [Rpm(f"{name}-{day}") for name in ("bash", "kernel", "ssl")]
    apps = [Rpm(f"editor-{day}"), Rpm(f"web-{day}", f"ssl >= {day}")]
    fixes = (advisory(f"FIX-{n}", f"web-{n}", cve=f"CVE-2026-100{n}") for n in range(1, day + 1))
    updateinfo = {"updateinfo": f"<updates>\n{''.join(fixes)}</updates>\n".encode()}
    for name, rpms, files in (("base", base, {}), ("apps", apps, updateinfo)):
        shutil.rmtree(upstream / name, ignore_errors=True)
        files = {"primary": repos.primary([rpm.primary() for rpm in rpms]), **files}
        folder = repos.write_repo(upstream / name, files, day)
        for rpm in rpms:
            (folder / rpm.file).write_bytes(rpm.content)


@contextlib.contextmanager
def serving(server):
    try:
        yield server.start("--workers=1")
    finally:
        server.stop()


def get(url):
    with urllib.request.urlopen(url, timeout=60) as reply:
        return reply.read()


def ask(server, question):
    """The answer to a command, or to a route under /api/v1/releases."""
    if question.startswith("/"):
        return json.loads(get(f"{server.url}/api/v1/releases{question}"))
    text = server.run(*question.split()).stdout
    return json.loads(text) if "--json" in question else text


def primary(server, name, selector):
    baseurl = f"{server.url}/repos/{name}/{selector}"
    href = parse_repomd(get(f"{baseurl}/repodata/repomd.xml")).records["primary"].href
    return repos.DECOMPRESS.get(PurePath(href).suffix, bytes)(get(f"{baseurl}/{href}")).decode()


def served(server, selector):
    """NAME-VERSION of every package that the baseurls of `r` list. Each RPM must download."""
    labels = []
    for name in CHANNELS:
        for label in re.findall(r'href="(\w+-\d+)-1', primary(server, f"r/{name}", selector)):
            rpm = Rpm(label)
            assert get(f"{server.url}/repos/r/{name}/{selector}/{rpm.file}") == rpm.content
            labels.append(label)
    return " ".join(sorted(labels))


def holds(new, old):
    """Whether JSON of today says all that the released one said. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old
