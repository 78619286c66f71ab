"""Whether the machine pays for its traffic by the byte."""

_NETWORK_MANAGER = "org.freedesktop.NetworkManager"
_METERED = (b"u 1", b"u 3")  # yes, and a guess of yes


def is_metered() -> bool:
    """Ask NetworkManager. A machine without it counts as not metered."""
    import subprocess  # most pulls need none of it

    path = "/" + _NETWORK_MANAGER.replace(".", "/")
    command = ["busctl", "--auto-start=no", "get-property", _NETWORK_MANAGER, path]
    try:
        answer = subprocess.check_output(
            [*command, _NETWORK_MANAGER, "Metered"], stderr=subprocess.DEVNULL, timeout=5
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return answer.strip() in _METERED
