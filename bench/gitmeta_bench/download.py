"""Download files over one connection and check them, as dnf does with a repository's metadata.

Run as `python -m gitmeta_bench.download URL NAME[=KIND:DIGEST]...`; files go to the current folder.
"""

import hashlib
import os
import sys
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

_HEADERS = {"User-Agent": "libdnf (Fedora Linux 42; generic; Linux.x86_64)", "Accept": "*/*"}


def download(url: str, wanted: list[str]) -> None:
    base = urlsplit(url)
    connection = HTTPConnection(base.netloc)
    for item in wanted:
        name, _, checksum = item.partition("=")
        kind, _, expected = checksum.partition(":")
        connection.request("GET", f"{base.path}/{quote(name)}", headers=_HEADERS)
        reply = connection.getresponse()
        if reply.status != 200:
            sys.exit(f"{url}/{name}: HTTP {reply.status}")
        digest = hashlib.new(kind or "sha256")
        with open(os.path.basename(name), "wb") as file:
            while block := reply.read(1 << 20):
                digest.update(block)
                file.write(block)
        if expected and digest.hexdigest() != expected:
            sys.exit(f"{name}: expected {kind} {expected}, got {digest.hexdigest()}")


if __name__ == "__main__":
    download(sys.argv[1], sys.argv[2:])
