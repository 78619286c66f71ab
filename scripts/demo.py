"""Real dnf upgrades a real RPM, with metadata from a real gitmeta server. Run it by `make demo`."""

import sys
import tempfile
from pathlib import Path

from gitmeta_bench.dnfroot import DnfRoot
from scripts.sample import publish
from tests.support.server import Server
from tests.support.web import Site


def run_dnf(dnf: DnfRoot, mirror: Site, *args: str) -> None:
    print(f"\n$ dnf --enablerepo=gitmeta {' '.join(args)}")
    mirror.take_log()
    result = dnf.run(*args, gitmeta=True)
    print(*(line for line in result.stdout.splitlines() if line.startswith("gitmeta:")), sep="\n")
    print("installed: hello", (dnf.root / "usr/share/hello/version").read_text().strip())
    asked = mirror.take_log()
    print("the mirror was asked for:", ", ".join(asked))
    if any("primary" in name for name in asked):
        sys.exit(f"dnf fell back to a full download:\n{result.stderr}")


def demo(folder: Path, server: Server, mirror: Site) -> None:
    dnf = DnfRoot(folder / "machine")
    dnf.add_repo("demo", baseurl=mirror.url, gitmeta=server.source("demo/updates"))
    for version, args in ((1, ["install", "hello"]), (2, ["upgrade", "--refresh"])):
        print(f"\nUpstream publishes hello {version}.")
        publish(mirror.folder, version)
        print(f"$ gitmeta sync demo/updates --from {mirror.url}")
        print(server.run("sync", "demo/updates", "--from", mirror.url).stdout, end="")
        run_dnf(dnf, mirror, *args)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="gitmeta-demo-") as name:
        folder = Path(name)
        server, mirror = Server(folder / "data"), Site(folder / "mirror")
        try:
            demo(folder, server.start(), mirror)
            print("\ndocs/tutorial.md goes on from here, to tags and container builds.")
        finally:
            server.stop()
            mirror.close()


if __name__ == "__main__":
    main()
