"""The `gitmeta-client` command."""

import argparse
import json
import sys
from pathlib import Path
from typing import List, Optional

from gitmeta_client.cache.output import Output
from gitmeta_client.exact.folder import pull_exact
from gitmeta_client.host.repofiles import DNF_CONF, under
from gitmeta_client.host.settings import Settings, parse_size, parse_timeout
from gitmeta_client.keys import Keys
from gitmeta_client.network import Network
from gitmeta_client.outcome import describe, staleness
from gitmeta_client.pull import pull
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import parse_source
from gitmeta_client.status import formats
from gitmeta_client.status.facts import gather
from gitmeta_client.status.hooks import yum3_status, zypper_status
from gitmeta_client.status.machine import read_machine
from gitmeta_client.status.text import status
from gitmeta_client.transport.remote import TRANSPORTS
from gitmeta_client.yum3 import hook as yum3_hook
from gitmeta_client.zypper import hook as zypper_hook
from gitmeta_format import __version__, files
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.repofile import split_list
from gitmeta_format.repomd import parse_repomd
from gitmeta_format.text import human_bytes, parse_seconds, printable


def _add_pull(pull: argparse.ArgumentParser) -> None:
    pull.set_defaults(run=_pull)
    add = pull.add_argument
    add("urls", nargs="+", metavar="URL", help="http://HOST/git/RELEASE.git#CHANNEL[@PIN]")
    add("dir", type=Path, metavar="DIR")
    add("--types", help="such as primary,updateinfo (default: all)")
    add("--store", type=Path, metavar="DIR", help="the git store (default: DIR/.gitmeta)")
    add("--transport", choices=TRANSPORTS, default="auto", help="static files, git, or either")
    add("--exact", action="store_true", help="write upstream's own files, as a mirror has them")
    add("--bandwidth", metavar="RATE", help="upstream's, for --exact (default: as measured)")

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


def _request(args: argparse.Namespace) -> Request:
    network = Network(args.proxy, args.sslcacert, args.sslclientcert, args.sslclientkey)
    network = network._replace(timeout=parse_timeout(args.timeout)) if args.timeout else network
    upstream = UpstreamConfig(tuple(args.baseurl), args.mirrorlist, args.metalink, network)
    types = None if args.types is None else tuple(split_list(args.types))
    if types == ():
        raise UsageError("--types names no type")
    return Request(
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


def _pull(args: argparse.Namespace) -> int:
    request = _request(args)
    max_age = parse_seconds(args.max_age) if args.max_age else Settings().max_age
    if args.exact:
        warnings = _pull_exact(request, parse_size(args.bandwidth or "0"), max_age)
    else:
        result = pull(request)
        print(f"{request.sources[0].name} {result.snapshot:.12} {describe(result)}")
        warnings = [staleness(result.server_checked, max_age)] if request.terms.trust else []
        receipt = Output(request.folder).receipt
        absent = receipt.absent if receipt else []
        warnings += [f"left out {name}: upstream lists it, but lacked the file" for name in absent]
    listed = parse_repomd((args.dir / "repodata/repomd.xml").read_bytes()).records
    unknown = [f"the snapshot has no {name}" for name in request.types or () if name not in listed]
    for warning in filter(None, unknown + warnings):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    return 0


def _pull_exact(request: Request, bandwidth: int, max_age: float) -> List[str]:
    """Print what was made and what was downloaded, and return the warnings."""
    result = pull_exact(request, bandwidth)
    made = result.made
    parts = [] if made.records or result.downloaded else ["up to date"]
    parts += [f"fetched {human_bytes(result.fetched_bytes)}"]
    parts += [f"made {human_bytes(made.size)}"] if made.records else []
    parts += [f"downloaded {human_bytes(result.downloaded_bytes)}"] if result.downloaded else []
    print(*filter(None, [request.sources[0].name, result.snapshot[:12], ", ".join(parts)]))
    for type, reason in result.downloaded.items():
        print(printable(f"downloaded {type}: {reason}"))
    warnings = [f"left out {type}: {reason}" for type, reason in result.left_out.items()]
    return warnings + [staleness(result.server_checked, max_age)] * request.terms.trust


def _add_status(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_status)
    parser.add_argument(
        "--installroot", type=Path, default="/", metavar="DIR", help="report on the system in DIR"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print dnf's pins and moves as JSON")
    add(
        "--prometheus",
        nargs="?",
        const="-",
        metavar="FILE",
        help="print them as metrics, or replace FILE with those, for node_exporter",
    )


def _status(args: argparse.Namespace) -> int:
    root = args.installroot
    if args.json or args.prometheus is not None:
        text = (formats.as_json if args.json else formats.as_prometheus)(gather(read_machine(root)))
        if args.prometheus in (None, "-"):
            print(text, end="")
        else:
            with files.replacing(Path(args.prometheus)) as file:
                file.write(text.encode())
        return 0
    reports = [list(zypper_status(root)), list(yum3_status(root))]
    if under(root, DNF_CONF).exists() or not any(reports):
        reports.insert(0, list(status(read_machine(root))))
    print(*("\n".join(lines) for lines in reports if lines), sep="\n\n")
    return 0


def _add_zypper(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=lambda args: zypper_hook.run(args.file, args.ralias))
    parser.add_argument("--file", type=Path, required=True, help="the new repomd.xml")
    parser.add_argument("--ralias", required=True, help="the repository's alias")


def _add_yum3(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=lambda args: yum3_hook.run(json.load(sys.stdin)))


def main(argv: Optional[List[str]] = None) -> int:
    parser = argparse.ArgumentParser(
        prog="gitmeta-client", description="Get RPM repository metadata from a gitmeta server."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s, version {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True
    _add_pull(commands.add_parser("pull", help="write a channel's snapshot to DIR/repodata"))
    _add_status(commands.add_parser("status", help="show what gitmeta does for each repository"))
    _add_zypper(commands.add_parser("zypper", help="for zypper's plugin; see zypper-gitmeta(8)"))
    _add_yum3(commands.add_parser("yum3", help="for yum 3's plugin; see yum-gitmeta(8)"))
    args, unknown = parser.parse_known_args(argv)
    if unknown and args.command != "zypper":  # zypper passes more, and may add to that
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        return int(args.run(args))
    except (GitmetaError, OSError) as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        return 1
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
