"""Reading modules.yaml: which builds of which streams there are, and their packages."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import yaml
from pydantic import BaseModel, ValidationError

from gitmeta_format.errors import BadData
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.rpm.evr import VersionKey, version_key
from gitmeta_mirror.rpm.pieces import read_pieces

_DOCUMENT_START = re.compile(rb"^(?=---\s)", re.MULTILINE)


class _ModuleFields(BaseModel):
    name: str = ""
    module: str = ""
    stream: str = ""
    version: str = ""
    context: str = ""
    arch: str = ""
    artifacts: dict[str, list[str] | dict[str, object]] = {}
    profiles: dict[str, object] | str = {}  # in defaults, this has another shape
    dependencies: list[dict[str, dict[str, list[str]]]] | dict[str, object] = []


class _Document(BaseModel):
    document: str = ""
    data: _ModuleFields = _ModuleFields()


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
    profiles: Mapping[str, list[str]] = field(compare=False)  # package names by profile

    @property
    def is_build(self) -> bool:
        return self.kind == "modulemd"

    @property
    def is_defaults(self) -> bool:
        return self.kind == "modulemd-defaults"

    @property
    def stream_id(self) -> str:
        return f"{self.name}:{self.stream}"

    @cached_property
    def order(self) -> VersionKey:
        """A key that sorts the builds of a stream from oldest to newest."""
        return version_key(self.build.partition(":")[0])

    @cached_property
    def context(self) -> tuple[object, ...]:
        """What a build shares with its updates: its stream, and the streams that it is built for.

        The context that modules.yaml states will not do, since most change with each build.
        """
        requires = sorted((name, *sorted(streams)) for name, streams in self.requires.items())
        return self.channel, self.name, self.stream, *requires

    @cached_property
    def nevras(self) -> frozenset[str]:
        """Its artifacts as gitmeta writes them, without an epoch of 0."""
        return frozenset(artifact.replace("-0:", "-") for artifact in self.artifacts)

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of its binary packages."""
        binaries = (nevra for nevra in self.artifacts if not nevra.endswith("src"))
        return frozenset(nevra.rsplit("-", 2)[0] for nevra in binaries)

    def supersedes(self, other: "Module") -> bool:
        """Whether it is a later build of the stream, which fits where the other does."""
        return (
            other.is_build
            and self.context[:3] == other.context[:3]
            and self.order > other.order
            and all(self.allows(name, s) for name, each in other.requires.items() for s in each)
        )

    def allows(self, name: str, stream: str) -> bool:
        """Whether the build works beside this stream of another module. "" means disabled."""
        if name not in self.requires:
            return True
        wanted = [each for each in self.requires[name] if not each.startswith("-")]
        is_wanted = stream in wanted if wanted else bool(stream)
        return is_wanted and f"-{stream}" not in self.requires[name]

    def __str__(self) -> str:
        what = "the defaults of" if self.is_defaults else "module"
        return f"{what} {self.name}:{self.stream}:{self.build}".rstrip(":")


def read_modules(channel: str, tree: SnapshotTree) -> Iterator[Module]:
    """Every document in file order. Joined, their texts give the file."""
    return (_parse(channel, document) for document in read_documents(tree))


def read_documents(tree: SnapshotTree) -> list[bytes]:
    text = b"".join(piece.data for piece in read_pieces(tree, "modules"))
    return list(filter(None, _DOCUMENT_START.split(text)))


def _parse(channel: str, text: bytes) -> Module:
    try:
        # This loader makes only strings, lists and maps, and so keeps the stream 5.30 as it is.
        document = _Document.model_validate(yaml.load(text, yaml.CBaseLoader) or {})
    except (yaml.YAMLError, ValidationError) as error:
        cause = " ".join(str(error).split())[:200]
        raise BadData(f"modules.yaml of {channel} cannot be read: {cause}") from None
    data = document.data
    choices = data.dependencies if isinstance(data.dependencies, list) else []
    requires = next((choice.get("requires", {}) for choice in choices), {})
    profiles = data.profiles if isinstance(data.profiles, dict) else {}
    return Module(
        channel=channel,
        kind=document.document,
        name=data.name or data.module,
        stream=data.stream,
        build=":".join((data.version, data.context, data.arch)),
        text=text,
        artifacts=frozenset(data.artifacts.get("rpms", ())),
        requires={name: streams for name, streams in requires.items() if name != "platform"},
        profiles={n: list(p.get("rpms", ())) for n, p in profiles.items() if isinstance(p, dict)},
    )
