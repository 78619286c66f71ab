"""The container's health check: does the service answer through nginx?"""

import http.client
import os
import sys

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}

host, _, port = os.environ["GITMETA_LISTEN"].rpartition(":")
connection = http.client.HTTPConnection(f"{_LOOPBACK.get(host, host)}:{port}", timeout=8)
try:
    connection.request("GET", "/healthz")
    status = connection.getresponse().status
except (OSError, http.client.HTTPException) as error:
    sys.exit(f"/healthz: {error}")
sys.exit(0 if status == 200 else f"/healthz: HTTP {status}")
