"""A proxy on loopback that speaks SOCKS 5 and HTTP CONNECT, and leads only to loopback."""

import contextlib
import socket
import socketserver
import threading


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        read, write = self.rfile.read, self.wfile.write
        if read(1) == b"\5":
            read(read(1)[0])
            write(b"\5\0")
            port = int.from_bytes(read(10)[8:], "big")
            write(b"\5\0\0\1" + bytes(6))
        else:
            port = int(self.rfile.readline().split()[1].split(b":")[1])
            self.server.headers += iter(self.rfile.readline, b"\r\n")
            write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=_copy, args=(self.request, far), daemon=True).start()
            _copy(far, self.request)


def _copy(source, target):
    with contextlib.suppress(OSError):
        for data in iter(lambda: source.recv(65536), b""):
            target.sendall(data)


class Tunnel(socketserver.ThreadingTCPServer):
    """`ports` lists where it was asked to connect."""

    daemon_threads = True
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.ports, self.headers = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
