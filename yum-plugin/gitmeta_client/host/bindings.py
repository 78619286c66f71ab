"""Which channel a repository of a pinned machine belongs to, as it is kept between runs.

The file lies in dnf's persistdir, in a folder that is named after the repository's id and URL. So
it outlives the cache, and a repository that gets another URL is bound anew.
"""

import contextlib
import glob
import json
from pathlib import Path
from typing import List, NamedTuple, Optional

from gitmeta_client.cache.output import Output
from gitmeta_client.cache.state import read_state
from gitmeta_client.host.repo import Repo
from gitmeta_client.source import parse_source
from gitmeta_format import files
from gitmeta_format.errors import UsageError
from gitmeta_format.names import parse_channel

BINDING_FILE = "gitmeta.json"
EARLIER_RUN, ITS_ID = "an earlier run", "its id"


class Binding(NamedTuple):
    channel: str = ""  # RELEASE/CHANNEL; empty if the machine's pin does not apply
    release: str = ""  # the name by which pin= lists its release, which may be a former one
    origin: str = ""  # the channel's identity; empty until a directory has confirmed the binding
    by: str = ""  # what showed that this is the channel
    line: str = ""  # the channel that bind= named for the repository at the time


UNMIRRORED = Binding()
OWN_BASEURL = Binding(by="its baseurl")  # of another gitmeta server, with a pin of its own


def read_binding(repo: Repo, store: Path) -> Optional[Binding]:
    """Return the latest binding or, if there is none, what the cache and `store` suggest."""
    with contextlib.suppress(OSError):  # with no binding, the repository is looked up
        kept = sorted(filter(Path.is_file, _paths(repo)), key=lambda path: -path.stat().st_mtime_ns)
        return next(filter(None, map(_read, kept)), None) or _suggested(repo, store)
    return None


def write_binding(repo: Repo, binding: Binding) -> None:
    """Save a binding. A user who cannot write to the persistdir keeps the binding in the store."""
    for path in _paths(repo):
        with contextlib.suppress(OSError):
            files.write_file(path, json.dumps(binding._asdict(), indent=1).encode())
            return


def channels_of_namesakes(repo: Repo) -> List[str]:
    """List the channels to which a repository of this id was bound, under any URL."""
    pattern = f"{glob.escape(repo.id)}-{'[0-9a-f]' * 16}/{BINDING_FILE}"
    bindings = (_read(each) for path in _paths(repo) for each in path.parents[1].glob(pattern))
    return sorted({binding.channel for binding in bindings if binding and binding.channel})


def _paths(repo: Repo) -> List[Path]:
    return [folder / BINDING_FILE for folder in (repo.persistdir, repo.store) if folder]


def _read(path: Path) -> Optional[Binding]:
    try:
        fields = json.loads(path.read_text(encoding="utf-8"))
        binding = Binding(*(str(fields[name]) for name in Binding._fields))
        return binding._replace(channel=binding.channel and str(parse_channel(binding.channel)))
    except (OSError, ValueError, TypeError, KeyError, UsageError):
        return None


def _suggested(repo: Repo, store: Path) -> Optional[Binding]:
    """Derive a binding from the cache and the store.

    Earlier releases of the client kept the channel only in the receipt and the store.
    """
    receipt, state = Output(repo.cache).receipt, read_state(store)
    with contextlib.suppress(UsageError):
        if receipt and receipt.terms.pin:
            name = parse_source(receipt.source).name
        else:
            name = parse_channel(state.server_channel)
        return Binding(str(name), name.release, by=EARLIER_RUN)
    return UNMIRRORED._replace(by=EARLIER_RUN) if state.server_lacks else None
