"""Small releases that are made from a seed: a tag, upstream some rounds of builds later, a fix."""

import itertools
import random
from dataclasses import dataclass, field

from tests.support.fleet import Rpm, advisory, default_stream, module

ROUNDS = 3
_MOST_NEW = 20  # packages and builds, since the judge may have to try all their subsets
_ISA = {"x86_64": "(x86-64)", "i686": "(x86-32)", "noarch": ""}


@dataclass(frozen=True)
class Build:
    """A module's build."""

    name: str
    stream: str
    version: int
    rpms: tuple
    requires: tuple = ()  # pairs of a module and its stream

    def __repr__(self):
        return f"{self.name}:{self.stream}:{self.version}{list(self.rpms)}{dict(self.requires)}"

    @property
    def text(self):
        requires = ", ".join(["platform: []", *(f"{n}: [{s}]" for n, s in self.requires)])
        context = "c" + "".join(stream for _, stream in self.requires)
        return module(
            self.name, self.stream, self.version, *self.rpms, requires=requires, context=context
        )


@dataclass
class Case:
    tag: list  # packages and builds
    upstream: list
    named: list  # the packages that the advisory names; upstream may have dropped them
    defaults: dict
    has_epochs: bool = True  # whether the advisory gives them
    stream: str = ""  # of a modular advisory
    holds: list = field(default_factory=list)
    retracted: list = field(default_factory=list)

    def __str__(self):
        lines = [f"{key}: {value}" for key, value in vars(self).items()]
        for rpm in dict.fromkeys(rpms_of([*self.tag, *self.upstream])):
            relations = {**rpm.relations, "provides": rpm.relations["provides"][1:2]}
            texts = (f"{kind} {', '.join(each)}" for kind, each in relations.items() if each)
            lines.append(f"  {rpm}: {'; '.join(texts)}")
        return "\n".join(lines)

    def publish(self, fleet):
        """Leave `prod` at the tag's state, and `latest` at upstream's."""
        advisories = [advisory("FIX", *self.named, stream=self.stream, epochs=self.has_epochs)]
        if self.retracted:
            advisories.append(advisory("BAD", *self.retracted, cve="", status="retracted"))
        for items in (self.tag, self.upstream):
            modules = [build.text for build in builds_of(items)]
            modules += [default_stream(*pair) for pair in self.defaults.items()]
            known = advisories if items is self.upstream else ()
            fleet.publish("os", *rpms_of(items), modules=modules, advisories=known)
            if items is self.tag:
                fleet.tag()
        if self.holds:
            fleet.hold(*self.holds)


def rpms_of(items):
    return [item for item in items if isinstance(item, Rpm)]


def builds_of(items):
    return [item for item in items if isinstance(item, Build)]


class _Source:
    """What a distribution builds again and again under one name."""

    def __init__(self, rng, name, first):
        self.name, self.first, self.version, self.soname = name, first, 0, 1
        self.arches = rng.choice([["noarch"], ["x86_64"], ["x86_64"], ["x86_64", "i686"]])
        self.arches = ["x86_64"] if name == "kernel" else self.arches
        self.epoch = rng.choice(["", "", "", "", "2:"])
        self.is_virtual, self.has_file = rng.random() < 0.3, rng.random() < 0.2
        self.links, self.obsoletes, self.is_retired = [], [], False
        self.rpms = []

    @property
    def now(self):
        return f"{self.epoch}{self.version}"

    @property
    def next(self):
        return f"{self.epoch}{self.version + 1}"


# Each kind of link, with how likely it is. `a` and `b` are other sources as they are just then.
LINKS = {
    "name": 2, "at least": 4, "tied": 4, "arch": 2, "soname": 3, "virtual": 1, "file": 1,
    "or": 2, "if": 3, "if else": 1, "and": 1, "with": 1,
    "conflicts earlier": 3, "conflicts later": 3, "conflicts": 1, "conflicts both": 1,
    "recommends": 1, "supplements": 1,
}  # fmt: skip


def _dependency(kind, a, b, arch):
    """The kind of relation, and its text."""
    if kind.startswith("conflicts"):
        return "conflicts", {
            "conflicts earlier": f"{a.name} < {a.now}",
            "conflicts later": f"{a.name} >= {a.next}",
            "conflicts": a.name,
            "conflicts both": f"({a.name} >= {a.next} and {b.name})",
        }[kind]
    if kind in ("recommends", "supplements"):
        return kind, f"{a.name} >= {a.now}"
    if kind == "supplements both":
        return "supplements", f"({a.name} and ({b.name} or virtual))"
    isa = _ISA[arch if arch in a.arches else a.arches[0]]
    return "requires", {
        "name": a.name,
        "at least": f"{a.name} >= {a.now}",
        "tied": f"{a.name} = {a.now}",
        "arch": f"{a.name}{isa} >= {a.now}",
        "soname": f"lib{a.name}.so.{a.soname}{isa}",
        "virtual": "virtual" if a.is_virtual else a.name,
        "file": f"/usr/share/{a.name}{a.soname}" if a.has_file else a.name,
        "or": f"({a.name} >= {a.now} or {b.name} >= {b.now})",
        "if": f"({a.name} >= {a.now} if {b.name})",
        "if else": f"({a.name} >= {a.now} if {b.name} >= {b.now} else {a.name})",
        "and": f"({a.name} >= {a.now} and {b.name})",
        "with": f"({a.name} >= {a.now} with {a.name} < {a.next})",
    }[kind]


class Distribution:
    def __init__(self, rng, more_names=(), links=LINKS):
        self.rng, self.links = rng, links
        self.is_modular = rng.random() < 0.3
        names = ["a", "b", "c", rng.choice(["d", "d", "d", "kernel"]), "e"][: 5 - self.is_modular]
        self.sources = [_Source(rng, name, 1) for name in (*names, *more_names)]
        self.sources += [_Source(rng, name, rng.randint(2, ROUNDS)) for name in ("m", "n")]
        self.builds = {}  # the newest, by module, stream and requirement
        self.empty_stream = rng.random() < 0.3  # lang:2 then lists no packages
        self.second_stream_from = rng.choice([1, 1, 1, 2])

    def advance(self, round):
        """Build some sources again, and most that are tied to them. Returns what is listed."""
        rng = self.rng
        live = [s for s in self.sources if s.first <= round and not s.is_retired]
        built = [s for s in live if s.first == round or rng.random() < 0.5]
        for new in (s for s in built if s.first == round > 1 and rng.random() < 0.5):
            old = rng.choice([s for s in live if s.first < round])
            new.obsoletes, old.is_retired = [f"{old.name} < {old.next}"], rng.random() < 0.8
        if round > 1 and rng.random() < 0.05:
            rng.choice(live).is_retired = True
        for _ in range(2):
            moving = [s for s in live if s in built or s.is_retired]
            tied = (s for s in live if any(a in moving for _, a, _ in s.links))
            built += [s for s in tied if s not in built and rng.random() < 0.75]
        live, built = ([s for s in each if not s.is_retired] for each in (live, built))
        for source in built:
            source.version += 1
            source.soname += round > 1 and rng.random() < 0.3
        for source in built:
            self._build(source, live, round)
        if self.is_modular:
            self._build_modules(round, live)
        builds = list(self.builds.values())
        return [*(r for s in live for r in s.rpms), *(r for b in builds for r in b.rpms), *builds]

    def _links(self, others, count):
        kinds = self.rng.choices(list(self.links), list(self.links.values()), k=count)
        return [(kind, *self.rng.sample(others, 2)) for kind in kinds if len(others) > 1]

    def _build(self, source, live, round):
        rng = self.rng
        kept = [link for link in source.links if {*link[1:]} <= {*live} and rng.random() < 0.85]
        others = [other for other in live if other is not source]
        source.links = kept + self._links(others, rng.choice([0, 1, 1, 2] if not kept else [0, 1]))
        if source.name == "kernel":  # earlier ones stay installed, so none is tied to a version
            source.links = [link for link in source.links if link[0] in ("name", "at least", "if")]
        elif round > 1 and rng.random() < 0.05:
            source.arches = rng.choice([["noarch"], ["x86_64"]])
        extra = ["lang"] * (self.is_modular and rng.random() < 0.2)
        extra += [f"lang-api >= {round}"] * (self.is_modular and rng.random() < 0.1)
        extra += ["ghost"] * (round == ROUNDS and rng.random() < 0.02)
        source.rpms = []
        for arch in source.arches:
            provides = [f"lib{source.name}.so.{source.soname}{_ISA[arch]}"]
            provides += [f"{source.name}{_ISA[arch]} = {source.now}"] * (arch != "noarch")
            provides += ["virtual"] * source.is_virtual
            files = [f"/usr/share/{source.name}{source.soname}"] * source.has_file
            options = {"provides": provides, "obsoletes": source.obsoletes, "files": files}
            label = f"{source.name}-{source.now}"
            source.rpms.append(_rpm(label, source.links, extra, arch=arch, **options))

    def _build_modules(self, round, live):
        """lang has two streams, and dbi is built for each of them."""
        rng = self.rng
        streams = ["1", "2"] if round >= self.second_stream_from else ["1"]
        for stream in streams:
            if ("lang", stream) not in self.builds or rng.random() < 0.6:
                links, provides = self._links(live, rng.randint(0, 1)), [f"lang-api = {round}"]
                rpm = _rpm(f"lang-{stream}{round}", links, [], provides=provides)
                rpms = () if self.empty_stream and stream == "2" else (rpm,)
                self.builds["lang", stream] = Build("lang", stream, round, rpms)
        if round == 1 or rng.random() < 0.7:
            links, is_shared = self._links(live, rng.randint(0, 1)), rng.random() < 0.2
            shared = _rpm(f"dbi-{round}", links, [])
            for stream in streams:
                langs = self.builds["lang", stream].rpms
                needs = [f"lang {rng.choice(['>=', '='])} {lang.version}" for lang in langs]
                own = _rpm(f"dbi-{round}", links, needs, release=f"1.module{stream}")
                rpms = (shared if is_shared else own,)
                self.builds["dbi", stream] = Build("dbi", "1", round, rpms, (("lang", stream),))


def _rpm(label, links, needs, arch="noarch", **options):
    relations = {"requires": list(needs)}
    for kind, text in (_dependency(*link, arch) for link in links):
        relations.setdefault(kind, []).append(text)
    return Rpm(label, *relations.pop("requires"), arch=arch, **relations, **options)


def make_case(seed):
    tries = (_try_case(random.Random(f"{seed} {attempt}")) for attempt in itertools.count())
    return next(filter(None, tries))


def _try_case(rng):
    distribution = Distribution(rng)
    rounds = [distribution.advance(round) for round in range(1, ROUNDS + 1)]
    keeps_old = rng.random() < 0.5
    at = rng.choice([1, 1, 2]) if keeps_old else 1
    tag = list(dict.fromkeys(itertools.chain(*rounds[:at])))
    upstream = list(dict.fromkeys(itertools.chain(*(rounds if keeps_old else rounds[-1:]))))
    later = [rpm for rpm in rpms_of(rng.choice(rounds[at:])) if rpm not in tag]
    names = {rpm.name for rpm in rpms_of(tag)} & {rpm.name for rpm in rpms_of(rounds[-1])}
    if len(set(upstream) - set(tag)) > _MOST_NEW or not (
        fixable := sorted(names & {rpm.name for rpm in later})
    ):
        return None
    fixed = rng.sample(fixable, min(len(fixable), rng.choice([1, 1, 2])))
    modular = [name for name in fixed if name in ("lang", "dbi")]
    named = [rpm for rpm in later if rpm.name in (modular[:1] or fixed)]
    if modular[:1] == ["lang"]:
        named = [rng.choice(named)]
    elif rng.random() < 0.4:
        named = [rpm for rpm in named if rpm.arch != "i686"]
    defaults = {"lang": "1"} if distribution.is_modular and rng.random() < 0.7 else {}
    case = Case(tag, upstream, named, defaults, has_epochs=rng.random() < 0.7)
    if modular:
        case.stream = f"lang:{named[0].version[0]}" if modular[0] == "lang" else "dbi:1"
    if rng.random() < 0.2:
        case.holds = [rng.choice(sorted({rpm.name for rpm in rpms_of(tag)} - {*fixed} or fixed))]
    if keeps_old and rng.random() < 0.2:
        modular_rpms = {rpm for build in builds_of(upstream) for rpm in build.rpms}
        others = [r for r in rpms_of(upstream) if r not in {*tag, *modular_rpms}]
        if others := [rpm for rpm in others if rpm.name not in fixed]:
            bad = rng.choice(others)
            case.retracted = [r for r in others if (r.name, r.version) == (bad.name, bad.version)]
    return case
