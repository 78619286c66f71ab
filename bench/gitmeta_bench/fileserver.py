"""An ordinary mirror: files with keep-alive, conditional GETs, and the ranges that zchunk needs.

Run as `python -m gitmeta_bench.fileserver PORT FOLDER`. Its headers are those of nginx.
"""

import os
import re
import sys
from collections.abc import Mapping
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import BinaryIO

_BOUNDARY = "00000000000000000001"
_TYPE = "application/octet-stream"


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def version_string(self) -> str:
        return "mirror/1.0.0"

    def log_message(self, format: str, *args: object) -> None:
        """The harness counts requests at the socket."""

    def do_GET(self) -> None:
        path = self.translate_path(self.path)
        if not os.path.isfile(path):
            self._begin(HTTPStatus.NOT_FOUND, {"Content-Length": 0})
            return
        with open(path, "rb") as file:
            stat = os.fstat(file.fileno())
            tag = f'"{stat.st_mtime_ns:x}-{stat.st_size:x}"'
            headers = {"Last-Modified": self.date_time_string(stat.st_mtime), "ETag": tag}
            ranges = [
                range(int(first), min(int(last or stat.st_size) + 1, stat.st_size))
                for first, last in re.findall(r"(\d+)-(\d*)", self.headers.get("Range", ""))
            ]
            if self.headers.get("If-None-Match") == tag:
                self._begin(HTTPStatus.NOT_MODIFIED, headers)
            elif not all(ranges):
                self._begin(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, {"Content-Length": 0})
            else:
                self._send(file, stat.st_size, ranges, headers)

    def _send(
        self, file: BinaryIO, size: int, ranges: list[range], headers: dict[str, str]
    ) -> None:
        extents = [f"bytes {part.start}-{part.stop - 1}/{size}" for part in ranges]
        headers["Content-Type"] = _TYPE
        intros, ending = [""], ""
        if not ranges:
            headers["Accept-Ranges"] = "bytes"
        elif len(ranges) == 1:
            headers["Content-Range"] = extents[0]
        else:
            headers["Content-Type"] = f"multipart/byteranges; boundary={_BOUNDARY}"
            intros = [
                f"\r\n--{_BOUNDARY}\r\nContent-Type: {_TYPE}\r\nContent-Range: {extent}\r\n\r\n"
                for extent in extents
            ]
            ending = f"\r\n--{_BOUNDARY}--\r\n"
        parts = ranges or [range(size)]
        length = sum(map(len, intros)) + sum(map(len, parts)) + len(ending)
        status = HTTPStatus.PARTIAL_CONTENT if ranges else HTTPStatus.OK
        self._begin(status, {**headers, "Content-Length": length})
        for intro, part in zip(intros, parts, strict=True):
            self.wfile.write(intro.encode())
            if part:
                self.connection.sendfile(file, part.start, len(part))
        self.wfile.write(ending.encode())

    def _begin(self, status: HTTPStatus, headers: Mapping[str, object]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Connection": "keep-alive"}.items():
            self.send_header(name, str(value))
        self.end_headers()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # With the default of 5, a burst of connections waits a second.


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    _Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
