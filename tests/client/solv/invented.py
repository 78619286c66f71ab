"""A seeded repository that changes in every way that real ones do, with awkward content."""

import hashlib
import random
from xml.sax.saxutils import escape, quoteattr

from tests.support.repos import HEADER, NAMESPACE, primary

KINDS = ("provides", "requires", "conflicts", "obsoletes", "recommends", "suggests", "supplements")
ODD_PATHS = (
    *("/", "/top", "bare", "relative/path", "//double//slashes///x", "/trailing/slash/", ""),
    *("/a/./b/../c", "/sp ace/ ta\tb ", "/new\nline/x", "/x&y/<z>", "/ünï/文件", "/etc//", "./dot"),
    *("/solvable:filelist/x", "/<NULL>/x", "/" + "long" * 80 + "/x", "/deep" * 40),
)
TEXTS = ("", "plain", "a & b <package> </update>", "ünïcode", "two\n\nparagraphs", "x" * 3000)


class Invented:
    """`packages` holds each one's records of primary and filelists."""

    def __init__(self, seed, size=60):
        self.random = random.Random(seed)
        self.paths = ["/usr/bin/sh"]
        self.packages = sorted(self.package() for _ in range(size))
        self.advisories = [self.advisory() for _ in range(size // 3)]
        self.lists_order = None  # a sort key, if filelists is not in primary's order

    def word(self):
        return "{}{}".format(
            self.random.choice(("lib", "py", "z", "a-")), self.random.randrange(200)
        )

    def path(self):
        pick = self.random
        if pick.random() < 0.1:
            return pick.choice(ODD_PATHS)
        top = pick.choice(("/usr/bin", "/etc", "/usr/share", "/usr/share/doc", "/opt"))
        self.paths.append("/".join([top, *(self.word() for _ in range(pick.randint(1, 3)))]))
        return self.paths[-1]

    def entry(self):
        pick, word = self.random, self.word
        forms = [
            f'name="{word()}"',
            f'name="{word()}" pre="1"',
            f'name="{word()}" flags="GE" epoch="{pick.randrange(2)}" ver="{pick.randrange(9)}"',
            f'name="lib{pick.randrange(4)}" flags="EQ" epoch="0" ver="{pick.randrange(3)}"',
            f'name="({word()} &gt;= 2 with ({word()} or {word()}))"',
            f'name="({word()} if {pick.choice(self.paths)} else {word()})"',
            f'name="{pick.choice(self.paths)}"',
        ]
        return f"<rpm:entry {pick.choice(forms)}/>"

    def package(self, name=None):
        pick = self.random
        name, version = name or self.word(), pick.randrange(1000)
        arch = pick.choice(("noarch", "x86_64", "src"))
        kind = pick.choice(("sha256", "sha256", "sha1", "sha512"))
        pkgid = hashlib.new(kind, str(pick.random()).encode()).hexdigest()
        paths = [self.path() for _ in range(pick.choice((0, 0, 1, 3, 12, 70)))]
        evr = f'<version epoch="{pick.randrange(2)}" ver="{version}" rel="1"/>'
        base = pick.choice(("", "", 'xml:base="file:///media" '))
        dependencies = "".join(
            f"<rpm:{kind}>{''.join(self.entry() for _ in range(pick.randrange(5)))}</rpm:{kind}>"
            for kind in KINDS
            if pick.random() < 0.5
        )

        def files(wanted):
            start = pick.choice(("<file>", '<file type="dir">'))
            return "".join(f"\n  {start}{escape(path)}</file>" for path in wanted)

        record = f"""<package type="rpm">
  <name>{name}</name><arch>{arch}</arch>{evr}
  <checksum type="{kind}" pkgid="YES">{pkgid}</checksum>
  <summary>{escape(pick.choice(TEXTS))}</summary>
  <description>{escape(pick.choice(TEXTS))}</description>
  <packager>{pick.choice(("", "Builder"))}</packager><url>{pick.choice(("", "about:blank"))}</url>
  <time file="1" build="{pick.randrange(2**31)}"/>
  <size package="{pick.randrange(2**34)}" installed="{pick.randrange(2**34)}"/>
  <location {base}href="{pick.choice(("", "p/"))}{name}-{version}-1.{arch}.rpm"/>
  <format><rpm:license>{self.word()}</rpm:license><rpm:vendor>{self.word()}</rpm:vendor>
  <rpm:sourcerpm>{pick.choice((name, "other"))}-{version}-1.src.rpm</rpm:sourcerpm>
  {dependencies}{files(path for path in paths if "bin/" in path or path.startswith("/etc/"))}
  </format>
</package>
"""
        start = f'<package pkgid="{pkgid}" name="{name}" arch="{arch}"'
        is_bare = not paths and pick.random() < 0.5
        listing = f"{start}/>\n" if is_bare else f"{start}>{evr}{files(paths)}\n</package>\n"
        return name, record.encode(), listing.encode()

    def advisory(self):
        pick = self.random
        reboot = pick.choice(("", "<reboot_suggested>True</reboot_suggested>"))
        module = pick.choice(("", '<module name="m" stream="1" version="2" context="c" arch="x"/>'))
        collections = "".join(
            f"<collection><name>c</name>{module}"
            + "".join(
                f'<package name="{self.word()}" version="{pick.randrange(9)}" release="1" '
                f'arch="{pick.choice(("noarch", "i686"))}"><filename>f</filename>{reboot}</package>'
                for _ in range(pick.randrange(4))
            )
            + "</collection>"
            for _ in range(pick.randrange(3))
        )
        references = "".join(
            f'<reference id="{self.word()}" type="cve" title={quoteattr(pick.choice(TEXTS))}/>'
            for _ in range(pick.randrange(3))
        )
        return f"""<update type="{pick.choice(("security", "bugfix"))}" from="a" version="1">
  <id>TEST-{pick.randrange(50)}</id><title>{self.word()}</title><severity>Low</severity>
  <issued date="2026-01-0{pick.randint(1, 9)} 00:00:00"/><updated date="{pick.randrange(2**31)}"/>
  <description><![CDATA[{pick.choice(("", "<b> & </b>"))}]]></description>
  <references>{references}</references><pkglist>{collections}</pkglist>
</update>
""".encode()

    def change(self):
        pick = self.random
        for records, new in ((self.packages, self.package), (self.advisories, self.advisory)):
            for _ in range(pick.choice((0, 1, 2, 8))):
                at, anywhere = pick.randrange(len(records)), pick.randint(0, len(records))
                action = pick.choice(("add", "remove", "replace", "move", "turn"))
                if action == "add":
                    records.insert(pick.choice((0, anywhere, len(records))), new())
                elif action == "remove" and len(records) > 5:
                    del records[pick.choice((0, at, -1))]
                elif action == "replace":
                    records[at] = new(records[at][0]) if records is self.packages else new()
                elif action == "move":
                    records.insert(anywhere, records.pop(at))
                elif action == "turn":
                    records[:] = records[at:] + records[:at]
        if pick.random() < 0.3:  # the same package, with another record in primary
            name, record, listing = self.packages.pop()
            self.packages.append((name, record.replace(b'href="', b'href="m/'), listing))
        if pick.random() < 0.2:
            self.advisories.append(pick.choice(self.advisories))
        if pick.random() < 0.1:
            pick.shuffle(self.packages)
        if pick.random() < 0.3:
            self.lists_order = pick.choice((None, bytes, len))

    def content(self):
        lists = [listing for _, _, listing in self.packages]
        lists = sorted(lists, key=self.lists_order) if self.lists_order else lists
        start = f'<filelists xmlns="{NAMESPACE}/filelists" packages="{len(lists)}">\n'.encode()
        return {
            "primary": primary([record for _, record, _ in self.packages]),
            "filelists": b"".join([HEADER, start, *lists, b"</filelists>"]),
            "updateinfo": b"".join([HEADER, b"<updates>\n", *self.advisories, b"</updates>\n"]),
        }
