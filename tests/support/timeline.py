"""A channel with a made-up past, synced in this process."""

import hashlib
import itertools
from xml.sax.saxutils import escape, quoteattr

from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import open_data
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.sync import SyncOptions, sync
from gitmeta_service.app import create_app
from tests.support.repos import HEADER, package, pkgid, primary, write_repo

HOSTILE = '<script>document.title="run"</script><img src=x>"&\u202e\x9b'
LOW_CVE, CRITICAL_CVE = "CVE-2026-1111", "CVE-2026-2222"


def advisory(
    id, title="A fix", type="security", issued="2026-01-01", cve=None, severity="", packages=()
):
    """A record of updateinfo.xml. Each of `packages` is NAME-VERSION."""
    reference = f'<reference type="cve" id="{cve}"/>' if cve else ""
    date = f"<issued date={quoteattr(issued)}/>" if issued else ""
    rated = severity and f"<severity>{severity}</severity>"
    listed = [(*text.rsplit("-", 1), 0) for text in packages] or [("bash", 2, 1)]
    pkglist = "".join(
        f'<package name="{name}" epoch="{epoch}" version="{version}" release="1" arch="noarch"/>'
        for name, version, epoch in listed
    )
    return (
        f'<update type="{type}"><id>{escape(id)}</id><title>{escape(title)}</title>{date}{rated}'
        f"<references>{reference}</references><pkglist><collection>{pkglist}"
        "</collection></pkglist></update>\n"
    ).encode()


def content(name, version):
    return f"the RPM of {name} {version}".encode()


class Timeline:
    def __init__(self, data_folder, upstream_folder, name="r/c", source=None):
        self.folder, self.upstream = data_folder, upstream_folder
        self.name, self.source = parse_channel(name), source or str(upstream_folder)
        self._days = itertools.count(1)

    @property
    def data(self):
        return open_data(self.folder)

    @property
    def channel(self):
        return self.data.channel(self.name)

    def configure(self, text):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "gitmeta.toml").write_text(text)

    def client(self):
        return create_app(self.data).test_client()

    def add(self, packages, advisories=(), date=None, extra=None, static=False, **options):
        """Sync the next snapshot: by default at noon of the next day, from 2026-01-01 on."""
        day = next(self._days)
        files = {"primary": primary(list(packages)), **(extra or {})}
        if advisories:
            files["updateinfo"] = HEADER + b"<updates>\n" + b"".join(advisories) + b"</updates>\n"
        write_repo(self.upstream, files, timestamp=day, **options)
        when = parse_time(date or f"2026-01-{day:02}T12:00:00")
        chosen = SyncOptions(self.source, when, static=static)
        return sync(self.data, self.name, chosen).snapshot

    def rpm(self, name, version, location=None):
        """Put a file upstream, and return the record that vouches for it."""
        self.upstream.mkdir(parents=True, exist_ok=True)
        data = content(name, version)
        (self.upstream / f"{name}-{version}-1.noarch.rpm").write_bytes(data)
        record = package(name, version, location=location)
        digest = hashlib.sha256(data).hexdigest()
        return record.replace(pkgid(name, version).encode(), digest.encode())

    def delete_rpms(self):
        for path in self.upstream.glob("*.rpm"):
            path.unlink()

    def three_days(self):
        """Every kind of change happens on the second day. Returns the snapshots."""
        kept = package("kept", summary=escape(HOSTILE))
        first = [package("bash", "1.9"), package("down", "2"), package("gone"), package("re"), kept]
        second = [package("down", "2~rc1"), package("new"), package("re", build="b"), kept]
        old, fix = advisory("OLD-1"), advisory("FIX:1", HOSTILE, cve="CVE-2026-1234")
        return [
            self.add(first, [old, advisory("EDIT-1")]),
            self.add([package("bash", "1.10"), *second], [advisory("EDIT-1", "Edited"), fix]),
            self.add([package("bash", "2"), *second], [advisory("EDIT-1", "Edited"), fix]),
        ]


class Fleet:
    """Release `el`, with channels `base` and `apps`, whose packages change on three days.

    On the second day each channel gets a security fix. The third revises one and adds a bug fix.
    """

    def __init__(self, folder, data_folder=None):
        self.folder = data_folder or folder / "data"
        self.base, self.apps = (
            Timeline(self.folder, folder / name, f"el/{name}") for name in ("base", "apps")
        )

    def client(self):
        return self.base.client()

    def three_days(self):
        low = advisory("SEC-1", "kernel fix", cve=LOW_CVE, severity="Low", packages=["kernel-2"])
        critical = advisory("SEC-2", "web fix", severity="Critical", packages=["web-2"])
        revised = advisory(
            "SEC-2", "web fix, again", cve=CRITICAL_CVE, severity="Critical", packages=["web-3"]
        )
        bugfix = advisory("BUG-1", "tool fix", type="bugfix", packages=["tool-3"])
        days = [(1, [], []), (2, [low], [critical]), (3, [low, bugfix], [revised, bugfix])]
        for day, in_base, in_apps in days:
            version, old = str(day), advisory("OLD-1", type="bugfix", packages=["tool-1"])
            base = [self.base.rpm("kernel", str(min(day, 2))), self.base.rpm("tool", version)]
            self.base.add(base, [old, *in_base], f"2026-01-0{day}T12:00:30")
            self.apps.add(
                [self.apps.rpm("web", version)], [old, *in_apps], f"2026-01-0{day}T13:00:30"
            )
        return self
