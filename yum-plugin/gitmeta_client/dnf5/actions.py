"""Talking to dnf5's actions plugin: a line of JSON out, and a line back."""

import json
import os
import re
from typing import Any, BinaryIO, Dict, List, Optional

from gitmeta_format.errors import GitmetaError


def request(op: str, domain: str, **args: str) -> str:
    return json.dumps({"op": op, "domain": domain, "args": args}, separators=(",", ":"))


def get_option(key: str) -> str:
    return request("get", "conf", key=key)


def set_option(key: str, value: str) -> str:
    return request("set", "conf", key=key, value=value)


GET_VARIABLES = request("get", "vars", name="*")


def split_items(value: str) -> List[str]:
    """The items of a list option, in which dnf5 escapes the delimiters with a backslash."""
    return [re.sub(r"\\(.)", r"\1", item) for item in re.findall(r"(?:\\.|[^\s,\\])+", value)]


def join_items(items: List[str]) -> str:
    return " ".join(re.sub(r"[\s,\\]", r"\\\g<0>", item) for item in items)


class Actions:
    def __init__(self, replies: BinaryIO, requests: BinaryIO) -> None:
        self._replies = replies
        self._requests = requests
        self.heard: Dict[str, bytes] = {}  # the first reply to each request

    def _send(self, line: str) -> None:
        self._requests.write(f"{line}\n".encode())
        self._requests.flush()

    def _try(self, line: str) -> Dict[str, Any]:
        self._send(line)
        reply = self._replies.readline()
        if not reply:
            raise GitmetaError("dnf5 stopped answering")
        self.heard.setdefault(line, reply)
        return dict(json.loads(os.fsdecode(reply)))

    def call(self, line: str) -> Any:
        reply = self._try(line)
        if reply["status"] != "OK":
            raise GitmetaError(f"dnf5 says: {reply['message']}")
        return reply["return"]

    def get(self, key: str) -> str:
        return str(self.call(get_option(key))["keys_val"][0]["value"])

    def get_if_set(self, key: str) -> Optional[str]:
        """For an option without a default, which dnf5 answers with an error while it is unset."""
        reply = self._try(get_option(key))
        return str(reply["return"]["keys_val"][0]["value"]) if reply["status"] == "OK" else None

    def set(self, key: str, value: str) -> str:
        """Return the value that now holds. The command line outranks a plugin."""
        return str(self.call(set_option(key, value))["keys_val"][0]["value"])

    def enabled_repos(self) -> List[str]:
        pairs = self.call(get_option("*.enabled"))["keys_val"]
        return sorted(pair["key"].rpartition(".")[0] for pair in pairs if pair["value"] == "1")

    def variables(self) -> Dict[str, str]:
        return {pair["name"]: pair["value"] for pair in self.call(GET_VARIABLES)["vars"]}

    def stop(self, message: str) -> None:
        """dnf5 fails with this message, and sends no reply."""
        self._send(request("stop", "stop", message=message))
