"""The rate at which the shipped nginx configuration serves an update's two files."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from gitmeta_bench import product, servers, tools
from gitmeta_bench.methods.base import Client, WrongResult
from gitmeta_bench.methods.gitmeta import Gitmeta
from gitmeta_bench.targets.base import Inputs, Row, Unavailable, ratio, require
from gitmeta_bench.tools import Command

_RUNS_PER_REPEAT = 2


def _rate(url: str, seconds: int) -> float:
    said = tools.run(
        ["wrk", "--threads=1", "--connections=32", f"--duration={seconds}s", url]
    ).stdout
    rate = re.search(r"Requests/sec:\s*([\d.]+)", said)
    if not rate or "Non-2xx" in said:
        raise WrongResult(f"nginx did not serve {url}:\n{said}")
    return float(rate[1])


def _nginx(folder: Path, config: Path, service_url: str, port: int, plain_port: int) -> Command:
    """nginx as its configuration says to run it, with a second, plain server to compare with."""
    shutil.copy(config, folder / "nginx.conf")
    (folder / "server.conf").write_text(f"listen 127.0.0.1:{port};\n")
    (folder / "http.conf").write_text(
        f"upstream gitmeta {{ server {service_url.removeprefix('http://')}; }}\n"
        "limit_req_zone $binary_remote_addr zone=service:10m rate=100r/s;\n"
        f"server {{ listen 127.0.0.1:{plain_port}; root plain; }}\n"
    )
    user = [] if os.geteuid() else ["-g", "user root;"]
    return ["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf", *user]


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    require(tools.missing("nginx", "wrk"))
    config = inputs.nginx_conf
    if not config.is_file():
        raise Unavailable(f"no nginx configuration at {config}")
    series, data, plain_port = inputs.epel8(), scratch / "data", servers.free_port()
    (scratch / "plain").mkdir()
    with (
        servers.gitmeta_server(data) as service,
        servers.serving(
            lambda port: _nginx(scratch, config, service.url, port, plain_port)
        ) as nginx,
    ):
        method, client = Gitmeta(data, nginx, series.types), Client(scratch / "client")
        method.publish(series.snapshots[-2])
        method.fetch(client, series.snapshots[-2])
        method.publish(series.newest)
        nginx.link.take()
        service.link.take()
        tools.run(product.pull_command(nginx.url, client.folder, series.types, "static"))

        for name, path in zip(("head", "pack"), nginx.link.take().paths, strict=True):
            file = product.static_folder(data) / path.partition("/static/")[2]
            shutil.copyfile(file, scratch / "plain" / name)
            urls = nginx.direct_url + path, f"http://127.0.0.1:{plain_port}/{name}"
            rates = [_rate(url, inputs.wrk_seconds) for url in urls * repeats * _RUNS_PER_REPEAT]
            what = f"an update's {name} / a plain file of its size"
            yield ratio(
                what, median(rates[::2]), median(rates[1::2]), "a second", 0.8, at_least=True
            )
        passed_on = len(service.link.take().paths)
    yield Row(what="requests that nginx passed on to Python", figure=passed_on, unit="", bound=0)
