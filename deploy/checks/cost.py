"""Measures what each source of statements costs ProxySQL. It runs only when it is named."""

import os
import re
import shutil
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import median

from host import DEPLOY, HAS_PROXYSQL, Host, Program, expect, run

ROUNDS = 5
SECONDS = 4
BUFFER = r"eventslog_buffer_history_size = \d+"
FILES = 'eventslog_filename = "/var/log/proxysql/queries.log" eventslog_format = '
# Each is a change to the configuration.
SOURCES = {
    "nothing": ("eventslog_default_log = 1", "eventslog_default_log = 0"),
    "buffer": ("^$", ""),
    "binary file": (BUFFER, FILES + "1"),
    "JSON file": (BUFFER, FILES + "2"),
}


@dataclass
class Result:
    statements_a_second: float
    p99_ms: float
    # The proxy's, for each statement.
    cpu_us: float
    log_bytes: float


def measure(host: Host) -> None:
    expect(HAS_PROXYSQL and shutil.which("sysbench"), "this needs proxysql and sysbench on PATH")
    host.start_mysql("shop", "shop", "demo-shop-password")
    sysbench = ["sysbench", "oltp_point_select", "--db-ps-mode=disable", "--mysql-host=127.0.0.1"]
    sysbench += [f"--mysql-port={host.port('local', 6033)}", "--mysql-db=shop", "--mysql-user=shop"]
    sysbench += ["--mysql-password=demo-shop-password", "--percentile=99"]
    run(*sysbench, f"--mysql-port={host.port('mysql', 3306)}", "prepare")

    # In turns, so that a change in the machine's load falls on all of them.
    rounds = [{name: load(host, name, sysbench) for name in SOURCES} for _ in range(ROUNDS)]
    for name in SOURCES:
        rate, p99, cpu, size = map(median, zip(*(astuple(it[name]) for it in rounds), strict=True))
        shares = [it[name].statements_a_second / it["nothing"].statements_a_second for it in rounds]
        print(
            f"{name:>11}: {rate:.0f} statements a second ({median(shares):.0%}, from "
            f"{min(shares):.0%} to {max(shares):.0%}), p99 {p99:.2f} ms; "
            f"for each, {cpu:.0f} µs of the proxy's CPU and {size:.0f} bytes of log"
        )


def load(host: Host, name: str, sysbench: list[str]) -> Result:
    etc, logs, data = map(host.folder, ("etc", "logs", "data"))
    proxy = Program(
        "proxysql",
        ["proxysql", "--foreground", "--no-version-check", "--config", "/etc/proxysql.cnf"],
        mounts={"/etc": etc, "/var/log/proxysql": logs, "/var/lib/proxysql": data},
    )
    cnf = etc / "proxysql.cnf"
    cnf.write_text(re.sub(*SOURCES[name], (DEPLOY / "proxysql.cnf").read_text()))
    host.install(cnf, proxy, cnf)
    host.start(proxy)
    warm_up = partial(run, *sysbench, "--threads=8", "--events=1000", "run")
    host.until("ProxySQL serves", warm_up)
    # Draining is most of what the buffer costs.
    if name == "buffer":
        command = ["holdtime", "run", "--admin", "127.0.0.1:6032", "--listen", "0.0.0.0:9733"]
        host.start(Program("sidecar", command, {"HOLDTIME_ADMIN_PASSWORD": "demo-admin-password"}))
        metrics = partial(host.get, "local", 9733, "/metrics")
        drained = re.compile(r"(?m)^holdtime_events_total\S* [1-9]")
        host.until("the sidecar drains it", lambda: warm_up() and drained.search(metrics()))

    def used() -> tuple[float, int]:
        stat = Path(f"/proc/{host.pid(proxy.name)}/stat").read_text().rpartition(")")[2].split()
        micros = (int(stat[11]) + int(stat[12])) * 1e6 / os.sysconf("SC_CLK_TCK")
        return micros, sum(file.stat().st_size for file in logs.iterdir())

    before = used()
    summary = run(*sysbench, "--threads=8", f"--time={SECONDS}", "run")
    after, statements = used(), int(re.findall(r"queries: +(\d+)", summary)[0])
    if name == "buffer":
        host.finish("sidecar", stop=True)
    host.finish(proxy.name, stop=True)
    shutil.rmtree(logs)
    shutil.rmtree(data)
    p99 = float(re.findall(r"99th percentile: +([\d.]+)", summary)[0])
    cpu, size = ((late - early) / statements for early, late in zip(before, after, strict=True))
    return Result(statements / SECONDS, p99, cpu, size)
