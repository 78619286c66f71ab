"""The pointer that the server answers with for a selector, whether or not it has a file."""

from gitmeta_format import files
from gitmeta_format.names import check_selector
from gitmeta_format.static import pointer_path, render_pointer
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.selectors import resolve, resolve_move
from gitmeta_mirror.static.site import find_pointer
from gitmeta_mirror.static.tagfiles import says
from gitmeta_mirror.store.release import Channel


def read_pointer(data: Data, channel: Channel, view: str, selector: str) -> bytes:
    """Return the pointer for a selector.

    A tag is looked up in the record, and a file is used only if it says the same.
    """

    def read(name: str) -> bytes:
        path = pointer_path(channel.name.channel, view, name)
        return files.read_file(channel.release.static / path)

    move = resolve_move(channel.release, check_selector(selector), channel.name.channel)
    if not move and (text := read(selector)):
        return text
    snapshot = (move and move.on(channel)) or resolve(channel, selector)
    joint = move.joint_selector if move else ""
    if move and says(text := read(joint or selector), snapshot, joint):
        return text
    pointer = find_pointer(data, channel, view, snapshot)
    return render_pointer(pointer._replace(move=joint, origin=channel.origin))
