"""dnf's census: once a week, one request for the mirror list says roughly how old the machine is.

gitmeta makes that request in dnf's place, so it keeps dnf's own record of when it was last counted.
"""

import os
import random
import time
from pathlib import Path
from typing import Optional
from urllib.parse import urlsplit

from gitmeta_format import files

_WEEK = 7 * 86400
_FIRST_MONDAY = 4 * 86400  # of Unix time
_AGE_LIMITS = (2, 5, 25)  # in weeks; a machine reports which of the four ranges it is in
_REQUESTS_TO_HIDE_AMONG = 4


def counted(url: str, cookie: Optional[Path]) -> str:
    """Return a mirror list's URL, with `countme` added if this request is the week's chosen one."""
    if cookie is None or os.getuid() != 0:
        return url
    try:
        _, first_week, last_week, left = map(int, files.read_file(cookie).split())
    except ValueError:
        first_week, last_week, left = 0, _FIRST_MONDAY, -1
    weeks_passed = (int(time.time()) - last_week) // _WEEK
    if weeks_passed < 1:
        return url
    left = (left if left > 0 else random.randint(1, _REQUESTS_TO_HIDE_AMONG)) - 1
    if left == 0:
        last_week += weeks_passed * _WEEK
        first_week, left = first_week or last_week, -1
        age = 1 + sum(last_week - first_week >= limit * _WEEK for limit in _AGE_LIMITS)
        url += f"{'&' if urlsplit(url).query else '?'}countme={age}"
    files.write_file(cookie, f"0 {first_week} {last_week} {left}".encode())
    return url
