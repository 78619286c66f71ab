"""Uploading RPMs with curl through the shipped nginx, and the checks of a folder of bare RPMs."""

import json
import os
import random
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.rpms import build_rpm
from gitmeta_format.errors import BadData
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import open_data
from gitmeta_mirror.fetch import rpmfolder
from gitmeta_mirror.jobs import upload
from gitmeta_mirror.sync import sync
from gitmeta_service.app import create_app
from tests.dnf.conftest import listed
from tests.dnf.test_nginx import Stack
from tests.support.processes import wait_for
from tests.support.server import run

PATH = "/api/v1/releases/r/channels/own/rpms/"
OWN = ChannelName("r", "own")


def noisy(folder, name, size, seed=0):
    return build_rpm(folder, name, "1", files={f"/opt/{name}": random.Random(seed).randbytes(size)})


@pytest.fixture(scope="module")
def rpm(tmp_path_factory):
    """It is larger than any other request may be."""
    return noisy(tmp_path_factory.mktemp("built"), "big", 1_500_000)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "own").mkdir()
    return tmp_path / "own"


def configure(server, folder, channel="", more=""):
    server.configure(
        f'[server]\n{more}\n[server.admin_tokens.ci]\ntoken = "t"\nreleases = "r"\nupload = true\n'
        f'[channels."r/own"]\nbaseurl = "{folder}"\n{channel}\n'
    )


def put(server, content):
    client = create_app(open_data(server.data)).test_client()
    reply = client.put(PATH, data=content, headers={"Authorization": "Bearer t"})
    return reply.status_code, reply.json.get("error", {}).get("message", "")


def curl(stack, file, *options, token="t"):
    command = "curl", "-sS", "-w%{http_code}", "-H", f"Authorization: Bearer {token}", *options
    text = run(*command, "-T", file, stack.url + PATH, check=False).stdout
    return int(text[-3:]), text[:-3]


def summaries(server):
    return [snapshot.summary for snapshot in open_data(server.data).channel(OWN).history()]


@pytest.fixture
def stack(tmp_path, folder):
    stack = Stack(tmp_path)
    configure(stack, folder, more='upload_bytes = "2MB"')
    yield stack.start()
    stack.stop()


def machine_on(stack, tmp_path):
    dnf = DnfRoot(tmp_path / "dnf")
    dnf.add_repo("own", baseurl=f"{stack.url}/repos/r/own/latest/")
    return dnf


def test_dnf_installs_what_curl_has_just_uploaded(stack, rpm, tmp_path):
    assert curl(stack, rpm, token="wrong")[0] == 401
    status, text = curl(stack, rpm)
    assert (status, json.loads(text)["nevra"]) == (201, "big-1-1.noarch")
    dnf = machine_on(stack, tmp_path)
    dnf.run("install", "big")
    assert (dnf.root / "opt/big").stat().st_size == 1_500_000
    assert curl(stack, rpm, "-HTransfer-Encoding: chunked")[0] == 200
    assert summaries(stack) == ["First snapshot: 1 package; ci uploaded big-1-1.noarch"]
    huge = noisy(tmp_path, "huge", 2_100_000)
    for options in ([], ["-HTransfer-Encoding: chunked"]):
        status, text = curl(stack, huge, *options)
        assert status == 413 and "up to 2.0 MB" in text


@pytest.mark.slow
def test_twenty_uploads_at_once_of_which_some_are_killed(stack, folder, tmp_path):
    rpms = [noisy(tmp_path / "built", f"p{number}", 200_000, number) for number in range(20)]

    def send(number):
        if number % 4:
            return curl(stack, rpms[number])[0]
        content = rpms[number].read_bytes()
        head = f"PUT {PATH} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer t\r\n"
        with socket.create_connection(stack.address.split(":")) as peer:
            peer.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n".encode())
            peer.sendall(content[: len(content) // 2])
        return None

    def labels(numbers):
        return sorted(f"p{number}-1" for number in numbers)

    dnf = machine_on(stack, tmp_path)
    with ThreadPoolExecutor(20) as pool:
        sent = [pool.submit(send, number) for number in range(20)]
        wait_for(lambda: sum(each.done() and each.result() == 201 for each in sent) >= 4)
        os.kill(stack.pids(" serve ")[-1], signal.SIGKILL)  # the worker, too
        answered = [number for number, each in enumerate(sent) if each.result() == 201]
        whole = labels(number for number in range(20) if number % 4)
        assert set(labels(answered)) <= set(listed(dnf, "--refresh")) <= set(whole)
        assert {status for status, _ in pool.map(lambda rpm: curl(stack, rpm), rpms)} == {200, 201}
    dnf.run("--refresh", "install", "p*")
    assert listed(dnf) == labels(range(20))
    assert sorted(os.listdir(folder)) == sorted(rpm.name for rpm in rpms)
    uploaded = [summary.partition("; ci uploaded ")[2] for summary in summaries(stack)]
    assert sorted(uploaded) == sorted(rpm.stem for rpm in rpms)
    stack.run("check")


def test_what_is_not_whole_is_refused(server, folder, rpm):
    configure(server, folder)
    whole = rpm.read_bytes()
    for content in (b"", b"junk", whole[:9000], whole[:-1], whole[:-9] + b"X" + whole[-8:]):
        status, message = put(server, content)
        assert status == 400 and "cut off, damaged or no RPM" in message
    assert os.listdir(folder) == [] and not (server.data / "releases").exists()


def test_a_nevra_keeps_its_bytes_also_after_its_file_is_deleted(server, folder, tmp_path):
    configure(server, folder)
    first, second = (noisy(tmp_path, "a", 10, seed).read_bytes() for seed in (1, 2))
    (folder / "by-hand.rpm").write_bytes(first)
    refusal = 409, "r/own has published a-1-1.noarch with other bytes; raise its release"
    assert (put(server, second), put(server, first)) == (refusal, (200, ""))
    (folder / "by-hand.rpm").unlink()
    build_rpm(folder, "b", "1").rename(folder / "a-1-1.noarch.rpm")
    assert put(server, second) == refusal
    assert "failing" not in server.run("status").stdout
    assert put(server, first) == (201, "") and len(os.listdir(folder)) == 2


@pytest.mark.parametrize("setting", ["package_gpgkey", "gpgkey"])
def test_the_channels_key_must_have_signed(server, folder, tmp_path, key, other_key, setting):
    configure(server, folder, f'{setting} = "{key.public}"')
    file = build_rpm(tmp_path / "built", "a", "1")
    for signer in (other_key, key):
        assert put(server, file.read_bytes()) == (
            400,
            "the file is not signed by a key of the channel",
        )
        file = build_rpm(file.parent, "a", "1")
        signer.sign_rpms(file.parent)
    assert put(server, file.read_bytes()) == (201, "")
    configure(server, folder, f'{setting} = "{other_key.public}"')
    with pytest.raises(BadData, match=r"a-1-1\.noarch\.rpm is not signed"):
        sync(open_data(server.data), OWN)


def test_a_sync_refuses_an_rpm_that_is_cut_off(server, folder, rpm):
    configure(server, folder)
    small = build_rpm(folder, "a", "1").read_bytes()
    server.run("sync")
    (folder / "sub").mkdir()
    (folder / "sub/big.rpm").write_bytes(rpm.read_bytes()[:9000])
    result = server.run("sync", check=False)
    assert result.returncode == 1 and "sub/big.rpm is cut off" in result.stderr
    status, message = put(server, small)
    assert status == 409 and "sub/big.rpm is cut off" in message
    assert len(summaries(server)) == 1
    shutil.copy(rpm, folder / "sub/big.rpm")
    assert sync(open_data(server.data), OWN).snapshot.packages == 2


def test_an_rpm_that_arrives_between_check_and_index_is_checked(server, folder, rpm, monkeypatch):
    def createrepo(*arguments, real=rpmfolder._createrepo):
        (folder / "late.rpm").write_bytes(rpm.read_bytes()[:9000])
        real(*arguments)

    configure(server, folder)
    build_rpm(folder, "a", "1")
    monkeypatch.setattr(rpmfolder, "_createrepo", createrepo)
    with pytest.raises(BadData, match=r"late\.rpm is cut off"):
        sync(open_data(server.data), OWN)


def test_a_failed_sync_takes_the_rpm_out_again(server, folder, rpm, monkeypatch):
    def full_disk(*_):
        raise BadData("no room")

    configure(server, folder)
    monkeypatch.setattr(upload, "poll", full_disk)
    assert put(server, rpm.read_bytes())[0] == 409 and os.listdir(folder) == []


def test_the_next_sync_records_an_upload_that_a_crash_cut_short(server, folder, rpm):
    configure(server, folder)
    if not (child := os.fork()):
        upload.poll = lambda *_: os._exit(0)
        put(server, rpm.read_bytes())
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    server.run("sync")
    build_rpm(folder, "a", "1")
    server.run("sync")
    assert summaries(server) == ["1 added", "First snapshot: 1 package; ci uploaded big-1-1.noarch"]


def test_only_a_folder_of_bare_rpms_takes_uploads(server, folder, rpm):
    (folder / "repodata").mkdir()
    for baseurl, said in (
        (folder, "not a folder of bare RPMs"),
        (server.url, "not a folder of bare RPMs"),
        (Path(folder, "absent"), "is absent"),
    ):
        configure(server, baseurl)
        status, message = put(server, rpm.read_bytes())
        assert status == 409 and said in message


def test_a_folder_that_has_lost_its_rpms_takes_no_more_until_that_is_confirmed(server, folder, rpm):
    configure(server, folder)
    assert "no RPM yet" in server.run("sync", check=False).stderr
    assert put(server, rpm.read_bytes())[0] == 201
    (folder / rpm.name).unlink()
    status, message = put(server, rpm.read_bytes())
    assert status == 409 and "has lost all its RPMs" in message
    assert "--allow-rollback" in server.run("sync", check=False).stderr
    assert "1 removed" in server.run("sync", "--allow-rollback").stdout
    server.run("sync")
    assert put(server, rpm.read_bytes())[0] == 201


def test_a_sync_warns_of_a_second_file_under_one_nevra(server, folder):
    configure(server, folder)
    noisy(folder, "a", 10, seed=1).rename(folder / "first.rpm")
    server.run("sync")
    noisy(folder, "a", 10, seed=2)
    assert "a-1-1.noarch was published before with other bytes" in server.run("sync").stderr
