"""Reading modules.yaml: which builds of which streams there are, and their packages."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import yaml
from pydantic import BaseModel, ValidationError

from gitmeta_format.errors import BadData
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.fleet.pieces import read_pieces

_DOCUMENT_START = re.compile(rb"^(?=---\s)", re.MULTILINE)


class _Data(BaseModel):
    name: str = ""
    module: str = ""
    stream: str = ""
    version: str = ""
    context: str = ""
    arch: str = ""
    artifacts: dict[str, list[str] | dict[str, object]] = {}
    dependencies: list[dict[str, dict[str, list[str]]]] | dict[str, object] = []


class _Document(BaseModel):
    document: str = ""
    data: _Data = _Data()


@dataclass(frozen=True)
class Module:
    """One document of modules.yaml. Documents are equal if they describe the same thing."""

    channel: str
    kind: str  # `modulemd` for a build, `modulemd-defaults` for a module's default stream
    name: str
    stream: str
    build: str  # version, context and architecture
    text: bytes = field(compare=False)
    artifacts: frozenset[str] = field(compare=False)  # NAME-EPOCH:VERSION-RELEASE.ARCH
    requires: Mapping[str, list[str]] = field(compare=False)  # streams by module name

    @property
    def is_defaults(self) -> bool:
        return self.kind == "modulemd-defaults"

    def __str__(self) -> str:
        what = "the defaults of" if self.is_defaults else "module"
        return f"{what} {self.name}:{self.stream}:{self.build}".rstrip(":")


def read_modules(channel: str, tree: SnapshotTree) -> Iterator[Module]:
    """Every document in file order. Joined, their texts give the file."""
    text = b"".join(piece.data for piece in read_pieces(tree, "modules"))
    for document in filter(None, _DOCUMENT_START.split(text)):
        yield _parse(channel, document)


def _parse(channel: str, text: bytes) -> Module:
    try:
        # This loader makes only strings, lists and maps, and so keeps the stream 5.30 as it is.
        document = _Document.model_validate(yaml.load(text, yaml.CBaseLoader) or {})
    except (yaml.YAMLError, ValidationError) as error:
        cause = " ".join(str(error).split())[:200]
        raise BadData(f"modules.yaml of {channel} cannot be read: {cause}") from None
    data = document.data
    choices = data.dependencies if isinstance(data.dependencies, list) else []
    return Module(
        channel=channel,
        kind=document.document,
        name=data.name or data.module,
        stream=data.stream,
        build=":".join((data.version, data.context, data.arch)),
        text=text,
        artifacts=frozenset(data.artifacts.get("rpms", ())),
        requires=next((choice.get("requires", {}) for choice in choices), {}),
    )
