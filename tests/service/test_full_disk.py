"""A server that can write nothing still serves all that it has."""

import resource

import requests

from tests.support.processes import descendants
from tests.support.server import run
from tests.support.timeline import Timeline, content


def test_what_is_stored_is_served(server, upstream, tmp_path):
    timeline = Timeline(server.data, upstream.folder, source=upstream.url)
    timeline.configure(f'[channels."r/c"]\nbaseurl = "{upstream.url}"\nkeep_packages = true\n')
    timeline.add([timeline.rpm("kept", "1"), timeline.rpm("new", "1")], static=True)
    baseurl = f"{server.start('--workers=1').url}/repos/r/c/latest"
    repomd = requests.get(f"{baseurl}/repodata/repomd.xml").content
    requests.get(f"{baseurl}/kept-1-1.noarch.rpm").raise_for_status()
    for pid in descendants(server.pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, 0))

    assert requests.get(f"{baseurl}/repodata/repomd.xml").content == repomd
    assert requests.get(f"{baseurl}/kept-1-1.noarch.rpm").content == content("kept", "1")
    new = requests.get(f"{baseurl}/new-1-1.noarch.rpm")
    assert (new.url, new.content) == (f"{upstream.url}/new-1-1.noarch.rpm", content("new", "1"))
    for path in ("", "metrics", "api/v1/releases/r/channels/c", "git/r.git/static/c/core/head"):
        assert requests.get(f"{server.url}/{path}").status_code == 200, path
    run("git", "clone", f"{server.url}/git/r.git", tmp_path / "clone")
    assert (tmp_path / "clone/repomd.xml").exists()
    assert requests.get(f"{server.url}/yum3/r/c/latest/repodata/repomd.xml").status_code == 503
