"""An href that leads out of its repository, through a ladder and through relocation."""

import posixpath
import random

from gitmeta_format.directory import url_digest
from gitmeta_format.locations import ABOVE, REMOTE, href_of, ladder, levels_above, relocate
from tests.support import repos


def test_a_ladder_gives_every_href_back_however_the_primary_is_cut():
    generator = random.Random(21)
    for _ in range(200):
        hrefs = ["../" * generator.randrange(7) + f"a/b{n}.rpm" for n in range(3)]
        primary = repos.primary([repos.package("p", location=f'href="{h}"') for h in hrefs])
        size = generator.randrange(1, 300)
        levels = levels_above(primary[at : at + size] for at in range(0, len(primary), size))
        assert levels == max(href.count("..") for href in hrefs)
        for path in (ladder(levels) + href for href in hrefs):
            assert href_of(path) == href_of(posixpath.normpath(path)) == path[len(ladder(levels)) :]


def test_only_packages_of_the_named_folders_are_relocated():
    locations = 'href="a.rpm"', "href='../b&amp;c.rpm'", 'xml:base="http://host/x" href="d.rpm"'
    primary = repos.primary([repos.package("p", location=each) for each in locations])
    id = repos.pkgid("p", "1")
    above = primary.replace(locations[1].encode(), f'href=".above/{id}/b_c.rpm"'.encode())
    assert relocate(primary, [ABOVE]) == above
    both = above.replace(locations[2].encode(), f'href=".remote/{id}/d.rpm"'.encode())
    assert relocate(primary, [ABOVE, REMOTE]) == both


def test_spellings_of_a_url_share_a_digest_and_other_urls_do_not():
    same = "https://host/a%20b/os", "http://me:pw@HOST:80//a b/./os/?token=1"
    others = "https://host:8443/a b/os", "https://host/a b/OS", "file:///a b/os"
    assert len(set(map(url_digest, same + others))) == 1 + len(others)
    lists = "repo=a&arch=x", "arch=x&repo=a&protocol=https&countme=1", "repo=b&arch=x"
    first, second, third = (url_digest(f"https://host/metalink?{q}", True) for q in lists)
    assert first == second != third
