"""Real GnuPG keys and TLS certificates, made for the test run."""

import ssl
import tempfile
from pathlib import Path

from tests.support.server import run


class SigningKey:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()  # short, for the agent's socket
        self.home = Path(self._folder.name)
        self._gpg("--passphrase=", "--quick-gen-key", "test@example.invalid", "rsa2048", "sign")
        self.public = self.home / "key.asc"
        self.public.write_text(self._gpg("--armor", "--export").stdout)
        self.secret = self.home / "secret.asc"
        self.secret.write_text(self._gpg("--armor", "--export-secret-keys").stdout)

    def _gpg(self, *args):
        return run("gpg", "--homedir", self.home, "--batch", "--yes", *args)

    def sign(self, repository):
        self._gpg("--armor", "--detach-sign", Path(repository) / "repodata/repomd.xml")

    def close(self):
        run("gpgconf", "--homedir", self.home, "--kill", "all")
        self._folder.cleanup()


class Certificate:
    """Self-signed for 127.0.0.1. It serves as private CA, server and client certificate."""

    def __init__(self, folder):
        self.cert, self.key = str(folder / "cert.pem"), str(folder / "key.pem")
        options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
        names = "-addext", "subjectAltName=IP:127.0.0.1"
        run("openssl", "req", *options.split(), *names, "-keyout", self.key, "-out", self.cert)

    def server_context(self):
        """It demands a client certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        context.load_verify_locations(self.cert)
        context.verify_mode = ssl.CERT_REQUIRED
        return context
