import pytest

from tests.support.fleet import Fleet


@pytest.fixture
def fleet(server, tmp_path):
    return Fleet(server, tmp_path / "upstream")
