"""Each block of lines on the pages, given to real dnf as it is shown."""

import html
import re
import shutil
import urllib.request

import pytest

from gitmeta_bench.rpms import createrepo

TOKEN = "s3cret"


@pytest.fixture(scope="module")
def signed_rpms(repodata, other_key, tmp_path_factory):
    """The two repositories, with RPMs that upstream's key has signed."""
    folders = {}
    for version, source in repodata.items():
        folder = folders[version] = tmp_path_factory.mktemp("signed")
        shutil.copy(source / f"hello-{version}-1.noarch.rpm", folder)
        other_key.sign_rpms(folder)
        createrepo(folder, "--revision", str(version), "--set-timestamp-to-revision")
    return folders


def get(url):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
    with urllib.request.urlopen(request) as reply:
        return reply.read().decode()


def blocks(url):
    page = get(url)
    assert TOKEN not in page
    found = re.findall(r'<pre id="(\w+)"[^>]*>(.*?)</pre>', page, re.DOTALL)
    return {id: html.unescape(text).replace("TOKEN", TOKEN) + "\n" for id, text in found}


def write(machine, name, text):
    """Save a .repo file or gitmeta.conf where this machine's dnf reads it."""
    if hasattr(machine, "enter"):
        machine.write(
            f"etc/{'dnf/plugins' if name.endswith('.conf') else 'yum.repos.d'}/{name}", text
        )
    else:
        folder = machine.pluginconfpath if name.endswith(".conf") else machine.reposdir
        (folder / name).write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize("login", ["public", "private"])
@pytest.mark.parametrize("signing", ["unsigned", "signed"])
@pytest.mark.parametrize("tag", ["untagged", "tagged"])
def test_every_block_works(
    server, upstream, make_machine, signed_rpms, key, other_key, tag, signing, login
):
    key_url = f"{upstream.url}/RPM-GPG-KEY"
    server.configure(
        f'[channels."r/c"]\nbaseurl = "{upstream.url}/os"\nkeep_packages = true\n'
        f'package_gpgkey = "{key_url}"\n'
        + f'[server]\nsigning_key = "{key.secret}"\n' * (signing == "signed")
        + f'[releases.r]\ntokens = "{TOKEN}"\n' * (login == "private")
    )
    shutil.copy(other_key.public, upstream.folder / "RPM-GPG-KEY")

    def publish(version):
        shutil.rmtree(upstream.folder / "os", ignore_errors=True)
        shutil.copytree(signed_rpms[version], upstream.folder / "os")
        server.run("sync")

    publish(1)
    server.run(*(["tag", "r", "prod", "latest"] if tag == "tagged" else ["packages", "fetch", "r"]))
    server.start("--workers=1")
    release, channel = (blocks(server.url + page) for page in ("/releases/r", "/channels/r/c"))
    assert (set(release), set(channel)) == ({"plain", "pin"}, {"plain", "follow", "pin"})
    served = get(f"{server.url}/repos/r/{'prod' if tag == 'tagged' else 'latest'}.repo")
    assert served.replace("TOKEN", TOKEN) == release["plain"]
    assert served.count("gpgkey=") == 1 and ("repo_gpgcheck=1" in served) == (signing == "signed")
    publish(2)

    stock = f"[vendor]\nname=V\nbaseurl={upstream.url}/os\ngpgcheck=1\ngpgkey={key_url}\n"
    of_release = "1" if tag == "tagged" else "2"
    for files, switch, version in (
        ({"r.repo": release["plain"]}, False, of_release),
        ({"a.repo": stock, "gitmeta.conf": release["pin"]}, False, of_release),
        ({"r.repo": channel["plain"]}, False, "1"),
        ({"a.repo": stock + channel["follow"]}, True, "2"),
        ({"a.repo": stock + channel["pin"]}, False, "1"),
    ):
        machine = make_machine()
        for name, text in files.items():
            write(machine, name, text)
        upstream.take_log()
        result = machine.run("install", "hello", gitmeta=switch)
        assert (machine.root / "usr/share/hello/version").read_text() == version, files
        assert re.search(r"gitmeta: \S+: fetched", result.stdout + result.stderr), files
        assert {request.headers["Authorization"] for request in upstream.log} <= {None}, files
        assert not any("primary" in name for name in upstream.take_log())
