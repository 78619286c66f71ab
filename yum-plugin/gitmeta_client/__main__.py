import sys

from gitmeta_client.cli import main

sys.exit(main())
