"""The `gitmeta-client` command."""

import argparse
import sys
from pathlib import Path
from typing import List, Optional

from gitmeta_client.host.settings import Settings, parse_timeout
from gitmeta_client.host.status import status
from gitmeta_client.keys import Keys
from gitmeta_client.network import Network
from gitmeta_client.pull import pull
from gitmeta_client.report import describe, staleness
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import parse_source
from gitmeta_client.transport.remote import TRANSPORTS
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.repofile import split_list
from gitmeta_format.repomd import parse_repomd
from gitmeta_format.text import parse_seconds, printable


def _add_pull(pull: argparse.ArgumentParser) -> None:
    pull.set_defaults(run=_pull)
    add = pull.add_argument
    add("urls", nargs="+", metavar="URL", help="http://HOST/git/RELEASE.git#CHANNEL[@PIN]")
    add("dir", type=Path, metavar="DIR")
    add("--types", help="such as primary,updateinfo (default: all)")
    add("--store", type=Path, metavar="DIR", help="the git store (default: DIR/.gitmeta)")
    add("--transport", choices=TRANSPORTS, default="auto", help="static files, git, or either")

    add = pull.add_argument_group(
        "trust (without an upstream, the server is believed)"
    ).add_argument
    add("--baseurl", action="append", default=[], metavar="URL", help="upstream")
    add("--mirrorlist", default="", metavar="URL", help="upstream")
    add("--metalink", default="", metavar="URL", help="upstream")
    add("--gpgkey", action="append", default=[], metavar="KEY", help="demand a signature")
    add("--allow-rollback", action="store_true", help="accept an older snapshot")
    add("--max-age", metavar="TIME", help="warn if the server's news is older (default: 2d)")

    add = pull.add_argument_group("network").add_argument
    add("--proxy", default="", metavar="URL")
    for name in ("sslcacert", "sslclientcert", "sslclientkey"):
        add(f"--{name}", default="", metavar="FILE")
    add("--timeout", metavar="TIME", help=f"default: {Network().timeout:g} seconds")


def _pull(args: argparse.Namespace) -> None:
    network = Network(args.proxy, args.sslcacert, args.sslclientcert, args.sslclientkey)
    network = network._replace(timeout=parse_timeout(args.timeout)) if args.timeout else network
    upstream = UpstreamConfig(tuple(args.baseurl), args.mirrorlist, args.metalink, network)
    max_age = parse_seconds(args.max_age) if args.max_age else Settings().max_age
    types = None if args.types is None else tuple(split_list(args.types))
    if types == ():
        raise UsageError("--types names no type")
    request = Request(
        folder=args.dir,
        store=args.store or args.dir / ".gitmeta",
        sources=tuple(map(parse_source, args.urls)),
        types=types,
        upstream=upstream if upstream.baseurls or upstream.list_url else None,
        keys=Keys(tuple(args.gpgkey), assume_yes=True) if args.gpgkey else None,
        network=network,
        transport=args.transport,
        allow_rollback=args.allow_rollback,
    )
    result = pull(request)
    print(f"{request.sources[0].name} {result.snapshot:.12} {describe(result)}")
    written = parse_repomd((args.dir / "repodata/repomd.xml").read_bytes()).records
    warnings = [f"the snapshot has no {name}" for name in types or () if name not in written]
    warnings += [staleness(result, max_age)] if request.terms.trust else []
    for warning in filter(None, warnings):
        print(f"warning: {printable(warning)}", file=sys.stderr)


def _add_status(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=lambda args: print(*status(args.installroot), sep="\n"))
    parser.add_argument(
        "--installroot", type=Path, default="/", metavar="DIR", help="report on the system in DIR"
    )


def main(argv: Optional[List[str]] = None) -> int:
    parser = argparse.ArgumentParser(
        prog="gitmeta-client", description="Get RPM repository metadata from a gitmeta server."
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True
    _add_pull(commands.add_parser("pull", help="write a channel's snapshot to DIR/repodata"))
    _add_status(commands.add_parser("status", help="show what gitmeta does for dnf's repositories"))
    args = parser.parse_args(argv)
    try:
        args.run(args)
    except (GitmetaError, OSError) as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        return 1
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
