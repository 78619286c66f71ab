"""The facts for programs: JSON, and Prometheus's text format."""

import json
from typing import Callable, Dict, Iterable, Iterator, Optional, Tuple

from gitmeta_client.status.facts import Facts, RepoFacts
from gitmeta_format.text import printable

Sample = Tuple[Dict[str, Optional[str]], Optional[int]]  # labels, and the value if it is known

_PIN_LABELS = ("pinned_by", "release", "channel", "tag", "move")


def as_json(facts: Facts) -> str:
    repos = [repo._asdict() for repo in facts.repositories]
    return json.dumps({**facts._asdict(), "repositories": repos}, indent=2) + "\n"


def as_prometheus(facts: Facts) -> str:
    def each(read: Callable[[RepoFacts], Optional[int]], *labels: str) -> Iterator[Sample]:
        for repo in facts.repositories:
            yield {"repo": repo.id, **{key: getattr(repo, key) for key in labels}}, read(repo)

    lines = [
        *_gauge(
            "pinned",
            "1 if the repository is pinned. The labels say to what, and which move it is at.",
            each(lambda repo: bool(repo.pinned_by), *_PIN_LABELS),
        ),
        *_gauge(
            "checked_timestamp_seconds",
            "When the repository's cache was last known to be current.",
            each(lambda repo: repo.checked),
        ),
        *_gauge(
            "failing",
            "1 if the repository's last pull or lookup failed.",
            each(lambda repo: bool(repo.error)),
        ),
        *_gauge(
            "warnings",
            "How many warnings `gitmeta-client status` has for the repository.",
            each(lambda repo: len(repo.warnings)),
        ),
        *_gauge(
            "bypassing_program",
            "1 for each installed program that a pin in the plugin does not hold.",
            (({"program": name}, 1) for name in facts.bypassing_programs),
        ),
    ]
    return "".join(f"{line}\n" for line in lines)


def _gauge(name: str, help: str, samples: Iterable[Sample]) -> Iterator[str]:
    yield f"# HELP gitmeta_client_{name} {help}"
    yield f"# TYPE gitmeta_client_{name} gauge"
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(text or "")}"' for key, text in labels.items())
            yield f"gitmeta_client_{name}{{{pairs}}} {value:d}"


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')
