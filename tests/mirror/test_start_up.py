"""The garbage collector pauses only while a command starts."""

import sys

from tests.support.server import run

PROGRAM = """
import gc
from gitmeta_cli import main, status

status.COMMANDS[0].callback = lambda **_: print(gc.isenabled(), gc.get_freeze_count() > 0)
main.main()
"""


def test_a_command_runs_with_the_collector_on():
    assert run(sys.executable, "-c", PROGRAM, "status").stdout == "True True\n"
