"""dnf 4's tests of pins and baseurls, which get a machine with real dnf5 here."""

from tests.dnf.test_baseurl_deltas import *  # noqa: F403
from tests.dnf.test_machine_pin import *  # noqa: F403
from tests.dnf.test_page_lines import *  # noqa: F403
from tests.dnf.test_pin_table import *  # noqa: F403
