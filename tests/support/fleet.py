"""A made-up release of several channels, whose packages have dependencies and advisories."""

import itertools
import re
from xml.sax.saxutils import quoteattr

import createrepo_c

from gitmeta_format.checksum import sha256
from gitmeta_format.names import ChannelName
from gitmeta_format.repodata import joined
from gitmeta_mirror.data import open_data
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Hold, PickFixes
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.history.selectors import resolve_release
from gitmeta_mirror.store import taglog
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support import repos

_FLAGS = {"=": "EQ", ">=": "GE", "<": "LT", ">": "GT", "<=": "LE"}


def _entries(kind, dependencies):
    def entry(text):
        name, *relation = [text] if text.startswith("(") else text.split()
        bound = f' flags="{_FLAGS[relation[0]]}" epoch="0" ver="{relation[1]}"' if relation else ""
        return f"<rpm:entry name={quoteattr(name)}{bound}/>"

    return f"<rpm:{kind}>{''.join(map(entry, dependencies))}</rpm:{kind}>"


class Rpm:
    """`Rpm("bash-5", "libc >= 2")` is bash-5-1.noarch, which needs that."""

    def __init__(self, label, *requires, arch="noarch", files=(), **relations):
        self.name, _, self.version = label.rpartition("-")
        self.arch, self.files = arch, files
        provides = [f"{self.name} = {self.version}", *relations.pop("provides", ())]
        self.relations = {"provides": provides, "requires": requires, **relations}
        self.content = f"{label}.{arch}".encode()
        self.file = f"{label}-1.{arch}.rpm"

    def primary(self):
        relations = "".join(_entries(*item) for item in self.relations.items())
        return (
            f'<package type="rpm">\n<name>{self.name}</name><arch>{self.arch}</arch>'
            f'<version epoch="0" ver="{self.version}" rel="1"/>'
            f'<checksum type="sha256" pkgid="YES">{sha256(self.content)}</checksum>'
            f'<size package="{len(self.content)}"/><location href="{self.file}"/>'
            f"<format>{relations}</format>\n</package>\n"
        ).encode()

    def filelist(self):
        files = "".join(f"<file>{path}</file>" for path in self.files)
        return (
            f'<package pkgid="{sha256(self.content)}" name="{self.name}" arch="{self.arch}">'
            f'<version epoch="0" ver="{self.version}" rel="1"/>{files}</package>\n'
        )


def advisory(id, *labels, cve="CVE-2026-1000", arch="noarch"):
    packages = "".join(
        f'<package name="{name}" epoch="0" version="{version}" release="1" arch="{arch}">'
        f"<filename>{name}-{version}-1.{arch}.rpm</filename></package>"
        for name, _, version in (label.rpartition("-") for label in labels)
    )
    return (
        f'<update type="security"><id>{id}</id><title>Fix</title>'
        f'<issued date="2026-01-01 00:00:00"/><references><reference id="{cve}" type="cve"/>'
        f"</references><pkglist><collection>{packages}</collection></pkglist></update>\n"
    )


def module(name, stream, version, *labels, requires="platform: []"):
    artifacts = ", ".join('"{}-0:{}-1.noarch"'.format(*label.rsplit("-", 1)) for label in labels)
    return (
        f"---\ndocument: modulemd\nversion: 2\ndata:\n  name: {name}\n  stream: {stream}\n"
        f"  version: {version}\n  context: c0ffee42\n  arch: noarch\n  summary: S\n"
        f"  description: D\n  license: {{module: [MIT]}}\n"
        f"  dependencies: [{{requires: {{{requires}}}}}]\n"
        f"  artifacts: {{rpms: [{artifacts}]}}\n...\n"
    )


class Fleet:
    """The release `r` on a server, with one upstream folder for each of its channels."""

    def __init__(self, server, folder, static=False):
        self.server, self.folder, self.static = server, folder, static
        self.date = None  # of the next snapshots, if not now
        self._clock = itertools.count(100)

    @property
    def data(self):
        return open_data(self.server.data)

    @property
    def release(self):
        return self.data.release("r")

    def keep_packages(self, *channels, server=""):
        tables = (
            f'[channels."r/{name}"]\nbaseurl = "{self.folder / name}"\nkeep_packages = true\n'
            for name in channels
        )
        self.server.configure(f"[server]\n{server}\n{''.join(tables)}")

    def publish(self, channel, *rpms, advisories=(), modules=(), **options):
        """Replace the channel's upstream with its RPMs, and sync. A string is a plain package."""
        rpms = [Rpm(rpm) if isinstance(rpm, str) else rpm for rpm in rpms]
        lists = f'<filelists packages="{len(rpms)}">\n{"".join(r.filelist() for r in rpms)}'
        files = {
            "primary": repos.primary([rpm.primary() for rpm in rpms]),
            "filelists": repos.HEADER + f"{lists}</filelists>\n".encode(),
        }
        if advisories:
            files["updateinfo"] = f"<updates>\n{''.join(advisories)}</updates>\n".encode()
        if modules:
            files["modules"] = "".join(modules).encode()
        folder = repos.write_repo(self.folder / channel, files, next(self._clock), **options)
        for path in folder.glob("*.rpm"):
            path.unlink()
        for rpm in rpms:
            (folder / rpm.file).write_bytes(rpm.content)
        return self.sync(channel)

    def sync(self, channel):
        date = self.date and parse_time(self.date)
        options = SyncOptions(str(self.folder / channel), date, static=self.static)
        return sync(self.data, ChannelName("r", channel), options).snapshot

    def do(self, operation, **options):
        return apply.run(self.data, "r", operation, MoveOptions(**options))

    def tag(self, tag="prod", selector="latest", channel="", drop_picks=False, **options):
        return self.do(MoveTo(tag, selector, drop_picks, channel=channel), **options)

    def hold(self, *globs, **options):
        return self.do(Hold("prod", globs), **options)

    def pick(self, *advisories, packages=(), source="latest", tag="prod", **options):
        return self.do(PickFixes(tag, advisories, packages, source), **options)

    def moves(self, tag="prod"):
        return list(taglog.moves(self.release, tag))

    def picks(self, tag="prod"):
        return [pick.name for pick in self.moves(tag)[0].picks]

    def at(self, selector="prod"):
        return resolve_release(self.release, selector)

    def text(self, channel, type, selector="prod"):
        """A file of the snapshot, checked against its repomd.xml."""
        tree = self.release.channel(channel).tree(self.at(selector)[channel])
        return b"".join(joined(tree, type)).decode() if type in tree.types else ""

    def listed(self, selector="prod"):
        """NAME-VERSION of every package, as createrepo_c reads primary and filelists alike."""
        labels = []
        for channel, snapshot in self.at(selector).items():
            found = {}
            for type in ("primary", "filelists"):
                text, packages = self.text(channel, type, selector), []
                path = self.folder / f"{type}.xml"
                path.write_text(text)
                getattr(createrepo_c, f"xml_parse_{type}")(str(path), pkgcb=packages.append)
                found[type] = sorted(f"{package.name}-{package.version}" for package in packages)
                assert re.search(r'packages="(\d+)"', text)[1] == str(len(packages))
            assert found["primary"] == found["filelists"]
            assert snapshot.packages == len(found["primary"])
            labels += found["primary"]
        return sorted(labels)

    def advisories(self, channel, selector="prod"):
        return re.findall("<id>(.*?)</id>", self.text(channel, "updateinfo", selector))
