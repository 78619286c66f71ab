"""The REST routes for the builds that are kept out of every tag of a release."""

from apiflask import APIBlueprint
from flask import request

from gitmeta_format.errors import UsageError
from gitmeta_mirror.fleet import blocking
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.fleet.shapes import BlockResult
from gitmeta_mirror.store.blocks import all_blocks, read_blocks
from gitmeta_service import rights
from gitmeta_service.api import shapes
from gitmeta_service.api.release_tags import without_paths
from gitmeta_service.context import data, open_release
from gitmeta_service.links import Json

routes = APIBlueprint("blocks", __name__, url_prefix="/releases/<release>/blocks", tag="Blocks")


def _options(given: shapes.ChangeOptions) -> MoveOptions:
    return MoveOptions(by=rights.admin_name(), note=given.note, dry_run=given.dry_run)


@routes.get("")
@routes.input(shapes.BlocksQuery, "query", "query")
@routes.output(shapes.Blocks)
def blocks(release: str, query: shapes.BlocksQuery) -> Json:
    """The blocks, oldest first."""
    read = all_blocks if query.all else read_blocks
    return {"items": list(read(open_release(release))), "next": None}


@routes.post("")
@routes.input(shapes.BlockBody, "json", "body")
@routes.output(BlockResult)
@routes.doc(security="token", responses=[403, 409, 413])
@rights.needs("every tag")
def block(release: str, body: shapes.BlockBody) -> BlockResult:
    """Keep builds out of every tag, and refuse their RPMs."""
    if request.args:
        raise UsageError("the options belong in the body of this request, and not in its query")
    result = blocking.block(data(), open_release(release).name, body.globs, _options(body))
    tags = {tag: without_paths(move) for tag, move in result.tags.items()}
    return result.model_copy(update={"tags": tags})


@routes.delete("/<path:glob>")
@routes.input(shapes.ChangeOptions, "query", "query")
@routes.output(BlockResult)
@routes.doc(security="token", responses=[403])
@rights.needs("every tag")
def lift(release: str, glob: str, query: shapes.ChangeOptions) -> BlockResult:
    """Lift a block. Its builds come with the next promotion."""
    return blocking.lift(data(), open_release(release).name, [glob], _options(query))
