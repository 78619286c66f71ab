"""What the client remembers of a repository between runs. It holds no secrets."""

import json
from pathlib import Path
from typing import Dict, NamedTuple, Optional

from gitmeta_format import files


class State(NamedTuple):
    channel: str = ""  # RELEASE/CHANNEL of the snapshot in the store
    server_checked: int = 0  # when that server last heard from upstream, if it said
    fetched_bytes: int = 0  # by all pulls
    full_bytes: int = 0  # what the full downloads that they replaced would have been
    error: str = ""  # why the last pull failed
    # How to ask one mirror whether it still has one repomd.xml.
    mirror: str = ""
    mirror_repomd: str = ""
    mirror_conditions: Optional[Dict[str, str]] = None


def read_state(store: Path) -> State:
    try:
        fields = json.loads(files.read_file(store / "state.json").decode())
        return State(**{name: fields[name] for name in State._fields if name in fields})
    except (ValueError, TypeError):
        return State()


def write_state(store: Path, state: State) -> None:
    files.write_file(store / "state.json", json.dumps(state._asdict(), indent=1).encode())
