"""Making a store from the metadata that the package manager has already downloaded.

Shards depend only on a file's bytes, so cutting that file here gives the server's own objects.
A file that is absent or damaged gives others, which are dropped; its type is then fetched.
"""

import contextlib
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Dict, Iterable, Iterator, List

from gitmeta_client.cache.objects import LooseObjects
from gitmeta_client.cache.output import Held
from gitmeta_format import files
from gitmeta_format.compression.reading import decompressed, first_bytes, is_compressed
from gitmeta_format.errors import BadData
from gitmeta_format.limits import Limits, capped
from gitmeta_format.shards import Shard, split
from gitmeta_format.tree import OPEN, ORDER_FILE, VERBATIM, can_open, render_order

_THREADS = 2
_SHARDS_AHEAD = 6


def plant(seed: Held, objects: LooseObjects, folders: Dict[str, str], limits: Limits) -> None:
    """Cut the seed's files into the store. `folders` has the id that each type must get."""
    with ThreadPoolExecutor(_THREADS) as pool:
        for type, folder_id in folders.items():
            for chunks in _readings(seed, type):
                with contextlib.suppress(BadData):
                    shards = split(type, capped(chunks, limits.open_bytes, type))
                    if _store_folder(objects, _store_shards(pool, objects, shards), folder_id):
                        break


def _readings(seed: Held, type: str) -> Iterator[Iterable[bytes]]:
    """Yield each stream that the server may have cut for this type, the likeliest first."""
    for path in seed.files_of(type):
        as_it_is = [files.read_chunks(path)] if is_compressed(first_bytes(path)) else []
        readings = [decompressed(path), *as_it_is]
        record = seed.repomd.records.get(type)
        yield from readings if record and can_open(record) else reversed(readings)


def _store_shards(pool: Executor, objects: LooseObjects, shards: Iterable[Shard]) -> Dict[str, str]:
    """Return the blob ids by shard name, in file order."""
    names: List[str] = []
    jobs: List["Future[str]"] = []
    for shard in shards:
        names.append(shard.name)
        jobs.append(pool.submit(objects.write, "blob", shard.data))
        if len(jobs) > _SHARDS_AHEAD:  # so that only a few shards are in memory
            jobs[-_SHARDS_AHEAD].result()
    return {name: job.result() for name, job in zip(names, jobs)}


def _store_folder(objects: LooseObjects, blobs: Dict[str, str], wanted: str) -> bool:
    orders = (objects.write("blob", render_order(kind, blobs)) for kind in (OPEN, VERBATIM))
    return any(objects.write_folder({ORDER_FILE: order, **blobs}) == wanted for order in orders)
