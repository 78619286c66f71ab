"""buildah builds the Containerfile of docs/slices.md, and keeps its layer while it is current."""

import os
from pathlib import Path

from gitmeta_bench.rpms import build_rpm, createrepo
from tests.manual.pages import CHECKOUT, blocks
from tests.support.server import run


def test_the_layer_outlasts_an_unrelated_update_and_no_other(server, upstream, key, tmp_path):
    def buildah(*args):
        storage = f"--root={tmp_path}/images", f"--runroot={tmp_path}/run", "--storage-driver=vfs"
        env = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        return run("buildah", *storage, *args, env=env, cwd=tmp_path / "context").stdout

    def promote_and_build(**versions):
        for name, version in versions.items():
            build_rpm(tmp_path / name / version, name, version)
            key.sign_rpms(tmp_path / name / version)
            run("cp", "-r", tmp_path / name, upstream.folder)
        createrepo(upstream.folder)
        server.run("sync", "--allow-rollback")
        server.run("tag", "el-9", "prod", "latest")
        upstream.take_log()
        buildah("build", "--layers", "--pull-never", "--tag=built", ".")
        return sorted(upstream.take_log())

    channel = f'baseurl = "{upstream.url}"\npackage_gpgkey = "{key.public}"'
    server.configure(f'[server]\nsigning_key = "{key.secret}"\n[channels."el-9/os"]\n{channel}')
    text = blocks(CHECKOUT / "docs/slices.md", "dockerfile")[0]
    text = text.replace("https://meta.example.com", server.start().url)
    (tmp_path / "context").mkdir()
    (tmp_path / "context/Containerfile").write_text(text)

    # A Debian with dnf 4 stands in for the base image.
    base = buildah("from", "scratch").strip()
    buildah("add", "--quiet", base, Path(os.environ["GITMETA_DNF4_ROOTS"], "bookworm"), "/")
    settings = "mkdir -p /etc/dnf/vars && echo 9 >/etc/dnf/vars/releasever"
    buildah("run", base, "sh", "-c", settings)
    buildah("commit", "--quiet", "--rm", "--disable-compression", base, text.split()[1])

    rpms = ["git-1-1.noarch.rpm", "nginx-1-1.noarch.rpm"]
    assert promote_and_build(nginx="1", git="1", idle="1") == rpms
    assert promote_and_build(idle="2") == []
    assert promote_and_build(nginx="2") == [rpms[0], "nginx-2-1.noarch.rpm"]
