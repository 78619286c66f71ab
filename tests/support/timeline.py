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
