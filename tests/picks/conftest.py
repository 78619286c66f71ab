from tests.mirror.fleet.conftest import fleet

__all__ = ["fleet"]
