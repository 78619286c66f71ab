"""What the text in a search or a filter matches. Case never counts."""

import fnmatch
import json
import re

from gitmeta_mirror.history.shapes import AdvisoryInfo, PackageInfo
from gitmeta_mirror.rpm.advisories import Advisory
from gitmeta_mirror.rpm.changes import Package


def _has_every_word(*columns: str) -> str:
    """Make an SQL condition. Unlike LIKE, instr gives no character of a user's text a meaning."""
    has = " OR ".join(f"instr(lower({column}), lower(word))" for column in columns)
    words = "SELECT value AS word FROM json_each(:words)"
    return f"NOT EXISTS (SELECT 1 FROM ({words}) WHERE NOT ({has}))"


# It takes `package_words`, and only narrows the rows down for `package_matches`.
PACKAGE_MAY_MATCH = _has_every_word("name", "summary", "version", "release", "arch")
# These take `advisory_words`.
ADVISORY_MATCHES = _has_every_word("id", "type", "severity", "title", "cves", "packages")
# A word must be a whole type or severity. In an id or a CVE it needs a digit, or "el" would do.
ADVISORY_IS_NAMED = """json_array_length(:words) AND NOT EXISTS (
    SELECT 1 FROM (SELECT lower(value) AS word FROM json_each(:words))
    WHERE word NOT IN (lower(type), lower(severity), lower(id))
    AND NOT (word GLOB '*[0-9]*' AND instr(lower(id || ' ' || cves), word))
)"""


def package_words(text: str) -> str:
    """Return, as JSON, the runs of letters that a package must hold in order to match."""
    return json.dumps(re.findall("[a-z]+", " ".join(_words(text))))


def advisory_words(text: str) -> str:
    """Return, as JSON, the parts of the text that an advisory must hold."""
    return json.dumps(_parts(text))


def package_matches(package: Package | PackageInfo, text: str, summary: str = "") -> bool:
    """Whether each word is in the name or `summary`, starts the NEVRA, or is a glob that matches.

    A later word may also be the version or the architecture, as in `mold 2.37.1`.
    """
    name, arch, version = package.name.lower(), package.arch.lower(), package.version.lower()
    build = f"{version}-{package.release.lower()}"
    nevras = f"{name}-{build}.{arch}", f"{name}-{package.epoch}:{build}.{arch}"

    def fits(word: str) -> bool:
        if word in name or word in summary.lower() or word == f"{name}.{arch}":
            return True
        if "*" in word or "?" in word:
            # Or *64* would match every package of x86_64.
            beyond_name = (f"{name}.{arch}", *nevras) if re.search(r"\.|-[0-9*]", word) else ()
            glob = word.replace("[", "[[]")
            return any(fnmatch.fnmatchcase(text, glob) for text in (name, *beyond_name))
        return any(
            nevra.startswith(word) and not re.fullmatch("[0-9]{2}", nevra[len(word) - 1 :][:2])
            for nevra in nevras
        )

    words, later = _words(text), (version, build, arch)
    return all(fits(word) or (n and word in later) for n, word in enumerate(words))


def advisory_matches(advisory: Advisory | AdvisoryInfo | None, text: str) -> bool:
    """Whether the advisory holds each word, as `ADVISORY_MATCHES` says of a row."""
    if advisory is None:
        return False
    fields = advisory.id, advisory.type, advisory.severity, advisory.title
    whole = " ".join((*fields, *advisory.cves, *advisory.packages)).lower()
    return all(part.lower() in whole for part in _parts(text))


def _words(text: str) -> list[str]:
    return [word.removesuffix(".rpm") or word for word in text.lower().split()]


def _parts(text: str) -> list[str]:
    return text.replace("*", " ").split()
