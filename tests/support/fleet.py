"""A made-up release of several channels, whose packages have dependencies and advisories."""

import itertools
import re
from xml.sax.saxutils import quoteattr

import createrepo_c

from gitmeta_format.checksum import sha256
from gitmeta_format.names import ChannelName
from gitmeta_format.repodata import joined
from gitmeta_mirror.audit.auditing import audit
from gitmeta_mirror.data import open_data
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.fleet import apply, blocking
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
        bound = ""
        if relation:
            epoch, _, version = relation[1].rpartition(":")
            bound = f' flags="{_FLAGS[relation[0]]}" epoch="{epoch or 0}" ver="{version}"'
        return f"<rpm:entry name={quoteattr(name)}{bound}/>"

    return f"<rpm:{kind}>{''.join(map(entry, dependencies))}</rpm:{kind}>"


class Rpm:
    """`Rpm("bash-5", "libc >= 2")` is bash-5-1.noarch, which needs that. An epoch is `bash-1:5`.

    A `rebuild` has the same NEVRA and another checksum.
    """

    def __init__(self, label, *requires, arch="noarch", files=(), release="1", **relations):
        self.name, _, version = label.rpartition("-")
        epoch, _, self.version = version.rpartition(":")
        self.epoch, self.release, self.arch, self.files = epoch or "0", release, arch, files
        self.file = f"{self.name}-{self.version}-{release}.{arch}.rpm"
        parts = label, release != "1" and release, relations.pop("rebuild", ""), arch
        self.content = ".".join(filter(None, parts)).encode()
        self._source = relations.pop("source", "")
        provides = [f"{self.name} = {version}", *relations.pop("provides", ())]
        self.relations = {"provides": provides, "requires": requires, **relations}
        self.nevra = f"{self.name}-{self.epoch}:{self.version}-{release}.{arch}"
        self._version = f'<version epoch="{self.epoch}" ver="{self.version}" rel="{release}"/>'

    def __repr__(self):
        return self.nevra.replace("-0:", "-")

    def primary(self):
        relations = "".join(_entries(*item) for item in self.relations.items())
        relations += self._source and f"<rpm:sourcerpm>{self._source}</rpm:sourcerpm>"
        return (
            f'<package type="rpm">\n<name>{self.name}</name><arch>{self.arch}</arch>'
            f"{self._version}"
            f'<checksum type="sha256" pkgid="YES">{sha256(self.content)}</checksum>'
            f'<size package="{len(self.content)}"/><location href="{self.file}"/>'
            f"<format>{relations}</format>\n</package>\n"
        ).encode()

    def filelist(self):
        files = "".join(f"<file>{path}</file>" for path in self.files)
        return (
            f'<package pkgid="{sha256(self.content)}" name="{self.name}" arch="{self.arch}">'
            f"{self._version}{files}</package>\n"
        )


def _rpms(labels, arch="noarch"):
    return [Rpm(label, arch=arch) if isinstance(label, str) else label for label in labels]


def advisory(
    id, *labels, cve="CVE-2026-1000", arch="noarch", status="", stream="", epochs=True, severity=""
):
    """`stream` is the NAME:STREAM or NAME:STREAM:CONTEXT of a modular advisory."""
    packages = ""
    for rpm in _rpms(labels, arch):
        epoch = f' epoch="{rpm.epoch}"' if epochs else ""
        packages += (
            f'<package name="{rpm.name}"{epoch} version="{rpm.version}" release="{rpm.release}"'
            f' arch="{rpm.arch}"><filename>{rpm.file}</filename></package>'
        )
    keys = zip(("name", "stream", "context"), stream.split(":"), strict=False)
    within = stream and "<module {}/>".format(" ".join(f'{k}="{v}"' for k, v in keys))
    severity = severity and f"<severity>{severity}</severity>"
    status = status and f' status="{status}"'
    return (
        f'<update type="security"{status}><id>{id}</id><title>Fix</title>{severity}'
        f'<issued date="2026-01-01 00:00:00"/><references><reference id="{cve}" type="cve"/>'
        f"</references><pkglist><collection>{within}{packages}</collection></pkglist></update>\n"
    )


def module(name, stream, version, *labels, requires="platform: []", context="c0ffee42"):
    artifacts = ", ".join(f'"{rpm.nevra}"' for rpm in _rpms(labels))
    return (
        f"---\ndocument: modulemd\nversion: 2\ndata:\n  name: {name}\n  stream: {stream}\n"
        f"  version: {version}\n  context: {context}\n  arch: noarch\n  summary: S\n"
        f"  description: D\n  license: {{module: [MIT]}}\n"
        f"  dependencies: [{{requires: {{{requires}}}}}]\n"
        f"  artifacts: {{rpms: [{artifacts}]}}\n...\n"
    )


def default_stream(name, stream):
    data = f"data:\n  module: {name}\n  stream: {stream}\n"
    return f"---\ndocument: modulemd-defaults\nversion: 1\n{data}...\n"


class Fleet:
    """A release on a server, with one upstream folder for each of its channels."""

    def __init__(self, server, folder, static=False, name="r"):
        self.server, self.folder, self.static, self.name = server, folder, static, name
        self.date = None  # of the next snapshots, if not now
        self._clock = itertools.count(100)

    @property
    def data(self):
        return open_data(self.server.data)

    @property
    def release(self):
        return self.data.release(self.name)

    def keep_packages(self, *channels, server=""):
        tables = (
            f'[channels."r/{name}"]\nbaseurl = "{self.folder / name}"\nkeep_packages = true\n'
            for name in channels
        )
        self.server.configure(f"[server]\n{server}\n{''.join(tables)}")

    def publish(self, channel, *rpms, advisories=(), modules=(), synced=True, more=(), **options):
        """Replace the channel's upstream with its RPMs, and sync. A string is a plain package."""
        rpms = _rpms(rpms)
        lists = f'<filelists packages="{len(rpms)}">\n{"".join(r.filelist() for r in rpms)}'
        files = {
            "primary": repos.primary([rpm.primary() for rpm in rpms]),
            "filelists": repos.HEADER + f"{lists}</filelists>\n".encode(),
        }
        files.update(more)
        if advisories:
            files["updateinfo"] = f"<updates>\n{''.join(advisories)}</updates>\n".encode()
        if modules:
            files["modules"] = "".join(modules).encode()
        folder = repos.write_repo(self.folder / channel, files, next(self._clock), **options)
        for path in folder.glob("*.rpm"):
            path.unlink()
        for rpm in rpms:
            (folder / rpm.file).write_bytes(rpm.content)
        return synced and self.sync(channel)

    def sync(self, channel):
        date = self.date and parse_time(self.date)
        options = SyncOptions(str(self.folder / channel), date, static=self.static)
        return sync(self.data, ChannelName(self.name, channel), options).snapshot

    def do(self, operation, **options):
        return apply.run(self.data, self.name, operation, MoveOptions(**options))

    def tag(self, tag="prod", selector="latest", channel="", drop_picks=False, **options):
        return self.do(MoveTo(tag, selector, drop_picks, channel=channel), **options)

    def hold(self, *globs, **options):
        return self.do(Hold("prod", globs), **options)

    def pick(self, *advisories, packages=(), source="latest", tag="prod", **options):
        return self.do(PickFixes(tag, advisories, packages, source), **options)

    def block(self, *globs, **options):
        return blocking.block(self.data, self.name, globs, MoveOptions(**options))

    def unblock(self, *globs):
        return blocking.lift(self.data, self.name, globs, MoveOptions())

    def audit(self, tag="prod", **options):
        return audit(self.data, self.release, tag, **options)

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
