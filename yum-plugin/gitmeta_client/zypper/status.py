"""zypper's part of `gitmeta-client status`."""

from pathlib import Path
from typing import Iterator

from gitmeta_client.host.hookstatus import repo_lines
from gitmeta_client.host.repofiles import under
from gitmeta_client.host.settings import SETTINGS_FILE, read_settings
from gitmeta_client.zypper.config import PLUGIN, STORES, ZypperConfig, folder_name


def status(root: Path) -> Iterator[str]:
    """Yield the lines of the report; none if the system under `root` has no zypper repository."""
    config = ZypperConfig(root)
    repos, is_installed = config.repos(), under(root, PLUGIN).exists()
    if not (repos or is_installed):
        return
    if not is_installed:
        yield "zypper: gitmeta is off: the package gitmeta-zypper is not installed."
    elif not read_settings(config.settings_files).enabled:
        yield f"zypper: gitmeta is off: {SETTINGS_FILE} has enabled=0."
    else:
        yield "zypper: gitmeta is on in every refresh."
        for alias, options in sorted(repos.items()):
            if options.get("enabled", "1").lower() not in ("0", "no", "false", "off"):
                store = config.raw_cache / STORES / folder_name(alias)
                yield from repo_lines(f"{alias} (zypper)", options.get("gitmeta", ""), store)
