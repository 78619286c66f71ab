"""yum 3's part of `gitmeta-client status`."""

import glob
import re
from pathlib import Path
from typing import Iterator

from gitmeta_client.exact.memory import MEMORY_FILE
from gitmeta_client.host.hookstatus import repo_lines
from gitmeta_client.host.repo import SWITCH
from gitmeta_client.host.repofiles import RepoFiles, read_sections, under
from gitmeta_client.host.settings import SETTINGS_FILE, read_settings
from gitmeta_client.yum3.hook import STORE
from gitmeta_format.repofile import split_list

PLUGIN = "/usr/lib/yum-plugins/gitmeta.py"

_VARIABLE = re.compile(r"\$\w+")


def status(root: Path) -> Iterator[str]:
    """Yield the lines of the report; none if the system under `root` lacks the plugin."""
    if not under(root, PLUGIN).exists():
        return
    yum_conf = under(root, "/etc/yum.conf")
    main = read_sections(yum_conf).get("main", {})
    settings = read_settings([under(root, "/etc/yum/pluginconf.d") / SETTINGS_FILE])
    if not settings.enabled:
        yield f"yum 3: gitmeta is off: {SETTINGS_FILE} has enabled=0."
        return
    reposdirs = split_list(main.get("reposdir", "/etc/yum.repos.d /etc/yum/repos.d"))
    sections = RepoFiles(yum_conf, [under(root, path) for path in reposdirs], root).read({})
    enabled = {
        id: options
        for id, (_, options) in sections.items()
        if options.get("enabled", "1").lower() not in ("0", "no", "false", "off")
    }
    is_always_on = enabled.pop(SWITCH, None) is not None or settings.always
    runs = "every run" if is_always_on else "runs with --enablerepo=gitmeta"
    stays = ", and stays on after one" * (settings.stay_on and not is_always_on)
    yield f"yum 3: gitmeta is on in {runs}{stays}."
    cachedir = main.get("cachedir", "/var/cache/yum").strip("/")
    for id, options in sorted(enabled.items()):
        # Only yum knows its variables, so take the cache of this id that was used last.
        pattern = _VARIABLE.sub("*", glob.escape(f"{cachedir}/{id}/{STORE}/{MEMORY_FILE}"))
        memory = max(root.glob(pattern), key=lambda path: path.stat().st_mtime, default=None)
        store = memory.parent if memory else under(root, f"{cachedir}/{id}/{STORE}")
        yield from repo_lines(f"{id} (yum 3)", options.get("gitmeta", ""), store)
