"""The pointer that the server answers with for a selector, whether or not it has a file."""

from gitmeta_format import files
from gitmeta_format.names import check_selector
from gitmeta_format.static import pointer_path, render_pointer
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.selectors import resolve, resolve_move
from gitmeta_mirror.static.site import find_pointer
from gitmeta_mirror.store.release import Channel


def read_pointer(data: Data, channel: Channel, view: str, selector: str) -> bytes:
    """A release-wide tag is looked up in the record, which a killed move cannot leave half done."""
    move = resolve_move(channel.release, check_selector(selector))
    step = move.selector if move and move.on(channel) else ""
    path = channel.release.static / pointer_path(channel.name.channel, view, step or selector)
    if (step or not move) and (text := files.read_file(path)):
        return text
    pointer = find_pointer(data, channel, view, resolve(channel, step or selector))
    return render_pointer(pointer._replace(step=step))
