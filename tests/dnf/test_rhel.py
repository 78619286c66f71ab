"""A repository as subscription-manager writes it: a private CA, a client certificate and OCSP."""

import contextlib
import shutil
import socket
import subprocess

import pytest

from tests.support.keys import Certificate
from tests.support.processes import wait_for
from tests.support.web import free_port

NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
  fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
  {servers}
}}
"""
SERVER = """server {{
  listen 127.0.0.1:{port} ssl; ssl_certificate {cert.cert}; ssl_certificate_key {cert.key}; {more}
  location / {{ proxy_pass {behind}; }}
}}"""


@pytest.fixture
def rhel(world, tmp_path):
    """nginx puts upstream and the server on two CAs. `urls` has a mirror that does not staple."""
    vendor, site = (Certificate(tmp_path, name) for name in ("vendor", "site"))
    cdn, entitlement = vendor.issue("cdn"), vendor.issue("entitlement")
    demand = f"ssl_client_certificate {vendor.cert}; ssl_verify_client on;"
    staple = f"ssl_stapling on; ssl_stapling_file {cdn.ocsp_answer()};"
    fronts = {
        "stapled": (cdn, demand + staple, world.mirror.url),
        "unstapled": (cdn, demand, world.mirror.url),
        "server": (site.issue("gitmeta"), "", world.server.url),
    }
    ports = {name: free_port() for name in fronts}
    servers = "".join(
        SERVER.format(port=ports[name], cert=cert, more=more, behind=behind)
        for name, (cert, more, behind) in fronts.items()
    )
    (tmp_path / "nginx.conf").write_text(NGINX.format(folder=tmp_path, servers=servers))
    with open(cdn.cert, "a") as chain, open(vendor.cert) as issuer:
        chain.write(issuer.read())
    urls = {name: f"https://127.0.0.1:{port}" for name, port in ports.items()}

    def configure(mirror="stapled", pin="", **options):
        world.dnf.set_plugin(sslcacert=site.cert, clone_below=0)
        world.add_repo(
            baseurl=urls[mirror],
            gitmeta=world.server.source(world.name, urls["server"]) + pin,
            sslverifystatus=1,
            sslcacert=vendor.cert,
            sslclientcert=entitlement.cert,
            sslclientkey=entitlement.key,
            **options,
        )

    command = [shutil.which("nginx") or "/usr/sbin/nginx", "-c", tmp_path / "nginx.conf"]
    with subprocess.Popen([*command, "-e", "stderr"]) as nginx, contextlib.ExitStack() as stack:
        stack.callback(nginx.terminate)
        address = "127.0.0.1", ports["server"]
        wait_for(lambda: stack.enter_context(socket.create_connection(address)), ConnectionError)
        yield configure


def test_deltas_with_two_cas_a_client_certificate_and_ocsp(world, rhel):
    world.publish(1)
    rhel()
    world.run("install", "hello")
    assert world.metadata_requests()
    world.publish(2)
    result = world.run("upgrade", "--refresh")
    assert (world.installed(), world.metadata_requests()) == ("2", [])
    assert "gitmeta" not in result.stderr


def test_without_a_stapled_answer_it_fails_as_plain_dnf_does(world, rhel):
    world.publish(1)
    rhel("unstapled")
    plain, ours = (world.run("makecache", gitmeta=on, check=False) for on in (False, True))
    assert (plain.returncode, ours.returncode) == (1, 1)
    assert "gitmeta: main-repo: no mirror says what is current" in ours.stderr
    assert ours.stderr.splitlines()[-1] == plain.stderr.splitlines()[-1]
    assert world.mirror.take_log() == []

    rhel("unstapled", gitmeta_trust=1)  # upstream is never asked
    assert "hello-0:1" in world.run("repoquery").stdout
