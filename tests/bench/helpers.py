from random import Random

from gitmeta_bench.inputs.generator import Profile

TINY = Profile("tiny", packages=200, changed_per_day=5, files_per_package=8)


def noise(size):
    return Random(0).randbytes(size)


def plain(snapshot, type):
    return b"".join(snapshot.read(type))
