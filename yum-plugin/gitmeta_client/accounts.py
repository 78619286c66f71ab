"""The end of a pull: noting in the receipt and the store what it has shown, and what it cost."""

from typing import Optional

from gitmeta_client.cache.output import Held, Output, render_receipt
from gitmeta_client.outcome import KeptOutdated, LeftToDnf, Outcome, Result
from gitmeta_client.request import Request
from gitmeta_client.transport.finder import Finder
from gitmeta_client.trust import UpstreamClaim
from gitmeta_format import files
from gitmeta_format.repomd import parse_repomd


def settle(request: Request, finder: Finder, held: Optional[Held], outcome: Outcome) -> Outcome:
    """Return the outcome with its result."""
    state, claim, problem = finder.state, finder.upstream.known_claim, outcome.problem
    claimed = claim.mirrored if claim else None
    repomd = outcome.tree.repomd if outcome.tree else claimed or (held.repomd if held else None)
    full_bytes = repomd.download_bytes(request.types) if repomd else 0
    state.fetched_bytes += finder.wire_bytes
    state.has_zchunk |= bool(repomd and "primary_zck" in repomd.records)
    if problem:
        state.error = "" if isinstance(problem, LeftToDnf) else str(problem)
        falls_back = request.is_dnf_cache and not isinstance(problem, (LeftToDnf, KeptOutdated))
        if falls_back and not request.terms.pin and (claim or request.terms.trust):
            state.fallbacks += 1
            state.fallback_bytes += full_bytes
        return outcome
    output = Output(request.folder)
    if repomd and output.receipt and not all(r.size for r in repomd.wanted(request.types).values()):
        full_bytes = sum(output.receipt.sizes.values())  # a curated snapshot states no sizes
    state.full_bytes += full_bytes if outcome.tree else 0
    state.server_checked = outcome.pointer.checked if outcome.pointer else 0
    if request.is_dnf_cache:
        finder.upstream.save_list(request.folder)
    _renew_receipt(request, output, outcome, claim)
    output.mark_checked()
    snapshot = output.receipt.snapshot if output.receipt else ""
    result = bool(outcome.tree), snapshot, finder.wire_bytes, full_bytes, state.server_checked
    return outcome._replace(result=Result(*result))


def _renew_receipt(
    request: Request, output: Output, outcome: Outcome, claim: Optional[UpstreamClaim]
) -> None:
    """Note under which settings, and from which source, the folder's snapshot was just accepted."""
    if not output.receipt:
        return
    receipt, pointer = output.receipt._replace(terms=request.terms), outcome.pointer
    if pointer:
        source = str(outcome.source)
        receipt = receipt._replace(source=source, packages=pointer.packages, move=pointer.move)
    elif claim and claim.note:
        receipt = receipt._replace(move=claim.move or request.step)
    if request.is_dnf_cache and receipt.terms.pin and receipt.packages and receipt.levels < 0:
        from gitmeta_format.compression.reading import decompressed  # only kept packages need these
        from gitmeta_format.locations import levels_above

        primary = output.folder / parse_repomd(output.repomd).records["primary"].href
        receipt = receipt._replace(levels=levels_above(decompressed(primary)))
    files.write_file(output.receipt_path, render_receipt(receipt))
