"""A slice as a client reads it, through the service in this process."""

import re
from urllib.parse import urlencode

import createrepo_c

from gitmeta_format.checksum import sha256
from gitmeta_format.compression.reading import decompressed
from gitmeta_format.repomd import parse_repomd
from gitmeta_service.app import create_app


class Sliced:
    def __init__(self, fleet, query="", at="latest", body=None, headers=None, **options):
        self._folder, self._headers = fleet.folder, headers
        self.client = create_app(fleet.data).test_client()
        url, method = f"/slice/r/{at}?{query or urlencode(options)}", "POST" if body else "GET"
        self.reply = self.client.open(url, method=method, data=body, headers=headers)
        self.baseurls = re.findall("^baseurl=(.*)", self.reply.text, re.MULTILINE)

    def get(self, url):
        return self.client.get(url, headers=self._headers, buffered=True)

    def text(self, type):
        return b"".join(b"".join(decompressed(path)) for path in self._files(type))

    def packages(self):
        """NAME-VERSION of every package, as createrepo_c reads primary and filelists alike."""
        found = {"primary": [], "filelists": []}
        for type, packages in found.items():
            for path in self._files(type):
                getattr(createrepo_c, f"xml_parse_{type}")(str(path), pkgcb=packages.append)
        listed, with_files = (sorted(f"{p.name}-{p.version}" for p in ps) for ps in found.values())
        assert listed == with_files
        assert len(listed) == sum(map(int, re.findall(rb'packages="(\d+)', self.text("primary"))))
        return listed

    def advisories(self):
        return re.findall("<id>(.*?)</id>", self.text("updateinfo").decode())

    def _files(self, type):
        assert self.baseurls, self.reply.text
        for url in self.baseurls:
            repomd = self.get(f"{url}repodata/repomd.xml")
            assert repomd.status_code == 200, repomd.text
            if record := parse_repomd(repomd.data).records.get(type):
                content = self.get(url + record.href).data
                assert sha256(content) == record.checksum.digest
                (path := self._folder / record.href.rpartition("/")[2]).write_bytes(content)
                yield path
