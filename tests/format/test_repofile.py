import pytest

from gitmeta_format.errors import UsageError
from gitmeta_format.repofile import substitute

VARIABLES = {"releasever": "10", "minor": "1", "empty": ""}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("$releasever/${releasever}x/$releaseverx", "10/10x/$releaseverx"),
        ("a${empty}b$empty", "ab"),
        ("${unknown}/$unknown/$", "${unknown}/$unknown/$"),
        ("e${minor:+-z}-$releasever", "e-z-10"),
        ("e${empty:+-z}${unknown:+-z}-$releasever", "e-10"),
        ("${minor:-0}.${empty:-0}.${unknown:-0}", "1.0.0"),
        ("$releasever${minor:+.${minor}}}", "10.1}"),
        ("${unknown:-${empty:-$releasever}}", "10"),
        ("$releasever${minor:+open", "10${minor:+open"),
    ],
)
def test_variables_expand_as_in_dnf(text, expected):
    assert substitute(text, VARIABLES) == expected


def test_endless_nesting_is_refused():
    with pytest.raises(UsageError, match="nested more than 32"):
        substitute("${a:-" * 5000, VARIABLES)
