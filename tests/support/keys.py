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

    def sign_rpms(self, folder):
        macros = f"_gpg_path {self.home}", "_gpg_name test@example.invalid", "__gpg /usr/bin/gpg"
        options = (f"--define={macro}" for macro in macros)
        run("rpmsign", "--addsign", *options, *Path(folder).glob("*.rpm"))

    def close(self):
        run("gpgconf", "--homedir", self.home, "--kill", "all")
        self._folder.cleanup()


class Certificate:
    """For 127.0.0.1. A self-signed one serves as private CA, server and client certificate."""

    def __init__(self, folder, name="test", issuer=None):
        self.folder, self.issuer = folder, issuer
        self.cert, self.key = str(folder / f"{name}.pem"), str(folder / f"{name}.key")
        options = (
            f"-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        )
        more = ["-addext", "subjectAltName=IP:127.0.0.1"]
        more += ["-CA", issuer.cert, "-CAkey", issuer.key] if issuer else []
        run("openssl", "req", *options.split(), *more, "-keyout", self.key, "-out", self.cert)

    def issue(self, name):
        return Certificate(self.folder, name, self)

    def server_context(self, demands_client=True):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        if demands_client:
            context.load_verify_locations(self.cert)
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def ocsp_answer(self):
        """Return a file in which the issuer says that this certificate is good."""
        index, answer, issuer = self.folder / "index.txt", self.folder / "answer.der", self.issuer
        serial = run("openssl", "x509", "-noout", "-serial", "-in", self.cert).stdout[7:].strip()
        index.write_text(f"V\t491231235959Z\t\t{serial}\tunknown\t/CN=server\n")
        signer = "-CA", issuer.cert, "-rsigner", issuer.cert, "-rkey", issuer.key
        asked = "-issuer", issuer.cert, "-cert", self.cert, "-no_nonce"
        run("openssl", "ocsp", "-index", index, *signer, *asked, "-ndays", "2", "-respout", answer)
        return answer
