"""Every error that gitmeta raises on purpose. The message is written for the user."""


class GitmetaError(Exception):
    """The root of them all."""


class BadData(GitmetaError):
    """Data arrived, and is malformed, too large, or not what was promised."""


class NewerFormat(BadData):
    """The data was written by a later gitmeta."""


class Damaged(BadData):
    """Something that the server stored cannot be read. It must never be taken for absent."""


class Busy(GitmetaError):
    """The server cannot take this work on now, and may be asked again soon."""


class DownloadError(GitmetaError):
    """Data did not arrive."""


class Unreachable(DownloadError):
    """The connection failed, broke or was too slow: another request would fare no better."""


class Missing(DownloadError):
    """The server has no such file. Object stores say 403 for that, so 403 counts too."""


class UsageError(GitmetaError):
    """An argument or a setting cannot be used."""


class NotFound(UsageError):
    """A release, channel, snapshot or tag that was asked for does not exist."""


class Conflict(UsageError):
    """What was asked for is well formed, and the state of the server does not allow it."""


class Blocked(UsageError):
    """The package is listed, and an admin has barred the server from handing it out."""
