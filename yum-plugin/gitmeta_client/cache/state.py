"""All that the client remembers of a repository between runs, but for the receipt. No secrets."""

import contextlib
import json
import time
from pathlib import Path
from typing import Any, Dict, List

from gitmeta_format import files

_NO_DISCOVERY_SECONDS = 7 * 86400
_EXACT_FILE = "exact.json"  # where released clients kept what they knew of exact bytes


class SavedState:
    """The content of state.json. A pull changes it as it learns, and writes it at its end."""

    def __init__(self) -> None:
        self.source = ""  # of the snapshot in the store
        self.channel = ""  # its RELEASE/CHANNEL
        self.configured: List[str] = []  # the channels that gitmeta= named when that was taken
        self.server_checked = 0  # when that server last heard from upstream, if it said
        self.error = ""  # why the last pull failed
        self.patched: List[str] = []  # the types whose solv cache the last update patched
        self.declined: Dict[str, str] = {}  # why one was left for the package manager, by type

        self.fetched_bytes = 0  # by all pulls
        self.full_bytes = 0  # what the full downloads that they replaced would have been
        self.fallbacks = 0  # how often a pull failed and dnf had to download the metadata
        self.fallback_bytes = 0  # the size of those downloads, as repomd.xml states it
        self.has_zchunk = False  # dnf may have needed less than those sizes

        self.server_channel = ""  # the channel that server= last named for this repository
        self.server_lacks = False  # whether server= last said that it has no such channel
        self.discovery = ""  # the discovery file that a mirror last had
        self.no_discovery_at = 0  # when the mirror was last found to have none

        # How to ask one mirror whether it still has one repomd.xml.
        self.mirror = ""
        self.mirror_repomd = ""
        self.mirror_conditions: Dict[str, str] = {}
        self.mirror_move = ""  # the move that a tag's baseurl named along with it
        # Likewise for the mirror list.
        self.list_sha256 = ""
        self.list_conditions: Dict[str, str] = {}

        # For exact bytes.
        self.made_at = 0.0  # when files were last asked for
        self.recipes: Dict[str, Any] = {}  # by type; exact/memory.py reads them
        self.bandwidth = 0.0  # bytes a second from upstream

    @property
    def may_discover(self) -> bool:
        """Whether it is worth asking a mirror for its discovery file."""
        return not 0 <= time.time() - self.no_discovery_at < _NO_DISCOVERY_SECONDS


def read_state(store: Path) -> SavedState:
    """A field that is absent or of the wrong type has its default."""
    state, saved, old = SavedState(), _read(store / "state.json"), _read(store / _EXACT_FILE)
    with contextlib.suppress(KeyError, TypeError, ValueError):
        saved["made_at"], saved["source"], _, saved["error"] = old["run"]
        saved.update(recipes=old["types"], full_bytes=old["made_bytes"])
        saved.update(declined=old["declined"], bandwidth=old["bandwidth"])
    for name, default in vars(SavedState()).items():
        if isinstance(saved.get(name), type(default)):
            setattr(state, name, saved[name])
    return state


def write_state(store: Path, state: SavedState) -> None:
    files.write_file(store / "state.json", json.dumps(vars(state), indent=1).encode())
    files.remove(store / _EXACT_FILE)


def _read(path: Path) -> Dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(files.read_file(path).decode()))
    return {}
