"""Making a move: plan it, keep its RPMs, then record and serve it. Each phase is safe to repeat."""

from gitmeta_format.errors import DownloadError, UsageError
from gitmeta_format.names import is_lock
from gitmeta_mirror.audit.summaries import update_summaries
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.effects import describe
from gitmeta_mirror.fleet.keeping_out import settle_blocks
from gitmeta_mirror.fleet.operations import KeepOut
from gitmeta_mirror.fleet.plan import MoveOptions, Operation, Plan
from gitmeta_mirror.fleet.shapes import MoveResult
from gitmeta_mirror.repos.kept_packages import keeps_packages, name_some, secure
from gitmeta_mirror.repos.package_files import no_pruning
from gitmeta_mirror.static.switch import switch_tag
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.blocks import read_blocks
from gitmeta_mirror.store.curated import is_curated
from gitmeta_mirror.store.facts import require_finished
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.tags import tag_lock
from gitmeta_mirror.store.views import keep_curated


def run(data: Data, name: str, operation: Operation, options: MoveOptions) -> MoveResult:
    """Carry out an operation on a tag of the release `name`, or in a dry run only plan it."""
    if options.dry_run:
        return describe(try_out(data, name, operation, options))
    if data.settings.server.primary:
        raise UsageError("this server is a replica; move the tag on its primary")
    with data.using(name) as data:
        release = data.release(name)
        with tag_lock(release, operation.tag), release.writing():
            plan = make_plan(data, release, operation, options)
            result = describe(plan)
            with no_pruning(release):
                missing = _keep_packages(plan)
                warnings = [*result.warnings, *record(plan)]
        update_summaries(data, release, plan.tag)
        is_overtaken = read_blocks(release) != plan.blocks
    if is_overtaken:  # the block may have looked for tags before this one existed
        late = run(data, name, KeepOut(plan.tag), MoveOptions(by=options.by, allow_broken=True))
        warnings += [f"a block came meanwhile: {line}" for line in late.lines]
    return result.model_copy(update={"missing": missing, "warnings": warnings})


def make_plan(data: Data, release: Release, operation: Operation, options: MoveOptions) -> Plan:
    """Plan an operation on a tag.

    Curated snapshots become git objects without refs, so pass a sandbox or hold `writing`.
    """
    plan = Plan(data, release, operation, options)
    plan.summary = operation.edit(plan)
    if not plan.renamed:  # then channels are between two names
        settle_blocks(plan)
    plan.warnings = list(dict.fromkeys(plan.warnings))
    return plan


def try_out(data: Data, name: str, operation: Operation, options: MoveOptions) -> Plan:
    """Make the plan in a sandbox. It waits for no lock, and leaves no trace."""
    release = data.release(name).sandbox()
    require_finished(release)
    return make_plan(data.current(), release, operation, options)


def record(plan: Plan) -> list[str]:
    """Record the move if it is one, and serve the tag. Returns warnings.

    The caller holds the tag's lock and `writing`.
    """
    release, tag, last = plan.release, plan.tag, plan.last
    for name in plan.moved:
        if (snapshot := plan.after.get(name)) and is_curated(snapshot):
            keep_curated(release.channel(name), snapshot)
    # Once a tag's channels have moved together, clients must always see them so.
    is_apart = (not last or last.channel) and set(plan.moved) <= {plan.channel}
    channel = plan.channel if is_apart else ""
    if plan.changed or plan.renamed or (last and last.channel and not channel):
        by, note = plan.options.by, plan.options.note
        moves = taglog.write_move(
            release,
            tag,
            plan.state,
            plan.summary,
            by,
            note,
            channel,
            plan.renamed,
            plan.is_by_block,
        )
    else:
        moves = taglog.read_record(release, tag)
    return switch_tag(plan.data, release, tag, moves)


def _keep_packages(plan: Plan) -> list[str]:
    """Fetch the RPMs that the tag is to list. Returns those that could not be had, and why."""
    missing = []
    for name, snapshot in plan.after.items():
        channel = plan.release.channel(name)
        concerned = plan.channel in ("", name) or snapshot != plan.before.get(name)
        if concerned and (is_lock(plan.tag) or keeps_packages(plan.data, channel)):
            missing += secure(plan.data, channel, snapshot, plan.options.progress).failures
    if missing and plan.options.require_packages:
        raise DownloadError(f"nothing is changed, for lack of {name_some(missing, 10, '; ')}")
    return missing
