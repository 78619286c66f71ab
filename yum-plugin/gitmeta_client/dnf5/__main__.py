"""The program that the dnf5 plugin runs: its question comes on stdin, the answer goes to stdout."""

import os
import sys

from gitmeta_client.dnf5.adapter import Adapter
from gitmeta_client.dnf5.question import Invocation
from gitmeta_client.dnf5.records import Fields, parse_records, render_records
from gitmeta_client.host.repo import PinError
from gitmeta_format.errors import GitmetaError
from gitmeta_format.text import printable


def main() -> None:
    """Without an answer, the plugin refuses to load any repository."""
    run, *repos = parse_records(sys.stdin.buffer.read())
    try:
        adapter = Adapter(Invocation(run, repos))
        answers = adapter.answers(repos)
    except PinError as error:
        sys.exit(str(error))
    except (GitmetaError, OSError) as error:
        sys.exit(f"gitmeta: {printable(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.stdout.buffer.write(render_records([Fields(log=adapter.log), *answers]))


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # dnf5 is waiting, and nothing needs tidying
