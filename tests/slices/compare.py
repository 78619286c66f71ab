"""Real dnf resolves each command from the whole, and from slices with and without `rpm -qa`."""

import random
from collections import Counter

import requests


def get_slice(fleet, names, installed=None):
    """The .repo file, or None if the server says that something matches nothing."""
    url, query = f"{fleet.server.url}/slice/r/latest", {"install": ",".join(names)}
    reply = requests.request("POST" if installed else "GET", url, params=query, data=installed)
    assert reply.ok or "matches" in reply.text, reply.text
    return reply.text if reply.ok else None


def compare(fleet, world, seed, count, also_default):
    """Go on until dnf has resolved `count` commands; those that fail are compared too.

    Returns counts, and a description of each difference although the image was given.
    """
    machine, counts, differences = world.machine, Counter(), []
    installed = machine.installed() or "nothing-1-1.noarch"
    # In a slice's order, since the order of repositories decides between weak dependencies.
    channels = dict(sorted(world.channels.items()))
    fleet.server.start("--workers", "1")
    try:
        for best, names in world.commands(random.Random(seed), 4 * count):
            if counts["that dnf can resolve"] == count:
                break
            command = best, *(["install", *names] if names else ["upgrade"])
            whole = machine.transaction(channels, *command)
            text = get_slice(fleet, names, installed)
            if (exact := text and machine.transaction(text, *command)) != whole:
                differences.append(f"{seed} {command}\n{whole}\n{exact}\n{machine.output}")
            counts.update({"commands": 1, "that dnf can resolve": bool(whole)})
            counts["that upgrade something"] += "Upgrading:" in (whole or ())
            if names and whole and also_default:
                usual = machine.transaction(get_slice(fleet, names), *command)
                counts["installs without the image"] += 1
                counts["of those, the same"] += usual == whole
                counts["of those, failed"] += not usual
    finally:
        fleet.server.stop()
    return counts, differences
