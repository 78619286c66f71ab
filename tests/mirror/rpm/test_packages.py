"""The server reads a record of primary as createrepo_c does."""

import dataclasses

import createrepo_c
import pytest

from gitmeta_format import shards
from gitmeta_format.compression.reading import decompressed
from gitmeta_format.errors import BadData
from gitmeta_mirror.rpm.changes import parse_package
from tests.support.repos import package

USUAL = package("a").replace(b"<format/>", b"<format><rpm:license>x</rpm:license></format>")
ODD = [
    USUAL,
    package("a", location='xml:base="http://host/" href="b &amp; c.rpm"'),
    package("a", summary="&lt;é&#x1F600;<![CDATA[<&>]]>\r\n"),
    USUAL.replace(b"<name>a", b"<name>caf\xe9"),
    USUAL.replace(b"</package>", b"<suse:unknown/></package>"),
    USUAL.replace(b' epoch="0"', b""),
    USUAL.replace(b"</name>", b"</nom>"),
    USUAL.replace(b"<name>a", b"<name>\x01"),
    USUAL.replace(b"</format>", b"<unclosed></format>"),
    USUAL.replace(b"</format>", b'</format><checksum type="sha256" pkgid="NO">0</checksum>'),
    USUAL.replace(b"<summary>", b"<format></format><summary>"),
    b"<package><format></format>"
    + USUAL.partition(b">")[2].partition(b"<format")[0]
    + b"</package>",
    b"<package><name>a</name></package>",
]


def as_createrepo_c_reads_it(record):
    found, text = [], shards.element("primary", record).decode(errors="replace")
    try:
        createrepo_c.xml_parse_primary_snippet(text, pkgcb=found.append, do_files=False)
        (p,) = found
    except (createrepo_c.CreaterepoCError, ValueError):
        return None
    names = p.name, p.epoch or "0", p.version, p.release, p.arch, p.pkgId, p.checksum_type
    texts = [text or "" for text in (*names, p.location_href, p.location_base)]
    return (*texts, p.size_package, p.summary or "")


def as_gitmeta_reads_it(record):
    return (found := parse_package(record)) and dataclasses.astuple(found)


@pytest.mark.parametrize("record", ODD)
def test_odd_records(record):
    assert ODD.count(record) == 1
    assert as_gitmeta_reads_it(record) == as_createrepo_c_reads_it(record)


@pytest.mark.corpus
def test_every_real_record(corpus):
    records = set()
    for path in corpus.rglob("*primary.xml*"):
        try:
            text = b"".join(decompressed(path))
        except BadData:
            continue
        records.update(b"<package " + rest for rest in text.split(b"<package ")[1:])
    assert len(records) > 30_000
    assert [r for r in records if as_gitmeta_reads_it(r) != as_createrepo_c_reads_it(r)] == []
