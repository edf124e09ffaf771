"""Measures what the logs cost ProxySQL. It is no check, and runs only when it is named."""

import os
import re
import shutil
from functools import partial
from pathlib import Path
from statistics import median

from host import DEPLOY, HAS_PROXYSQL, Host, Program, expect, run

ROUNDS = 5
TRANSACTIONS = 1000
# Each is a change to the configuration.
SETTINGS = {
    "off": (r"(?m)^.*log_filename = .*$", ""),
    "binary": ("eventslog_format = 2", "eventslog_format = 1"),
    "JSON": ("eventslog_format = 2", "eventslog_format = 2"),
}


def measure(host: Host) -> None:
    expect(HAS_PROXYSQL and shutil.which("sysbench"), "this needs proxysql and sysbench on PATH")
    host.start_mysql("shop", "shop", "demo-shop-password")
    sysbench = ["sysbench", "oltp_read_only", "--db-ps-mode=disable", "--mysql-host=127.0.0.1"]
    sysbench += [f"--mysql-port={host.port('local', 6033)}", "--mysql-db=shop", "--mysql-user=shop"]
    sysbench += ["--mysql-password=demo-shop-password"]
    run(*sysbench, f"--mysql-port={host.port('mysql', 3306)}", "prepare")

    # In turns, so that a change in the machine's load falls on all of them.
    rounds = [{name: load(host, name, sysbench) for name in SETTINGS} for _ in range(ROUNDS)]
    for name in SETTINGS:
        cpu, size = zip(*(results[name] for results in rounds), strict=True)
        added = [results[name][0] - results["off"][0] for results in rounds]
        print(
            f"{name:>6}: for each statement, {median(size):.0f} bytes and {median(cpu):.0f} µs of "
            f"CPU, of which {median(added):.0f} for the log ({min(added):.0f} to {max(added):.0f})"
        )


def load(host: Host, name: str, sysbench: list[str]) -> tuple[float, float]:
    """The proxy's microseconds of CPU time and its bytes of log, for each statement."""
    etc, logs, data = map(host.folder, ("etc", "logs", "data"))
    proxy = Program(
        "proxysql",
        ["proxysql", "--foreground", "--no-version-check", "--config", "/etc/proxysql.cnf"],
        mounts={"/etc": etc, "/var/log/proxysql": logs, "/var/lib/proxysql": data},
    )
    cnf = etc / "proxysql.cnf"
    host.install(DEPLOY / "proxysql.cnf", proxy, cnf)
    cnf.write_text(re.sub(*SETTINGS[name], cnf.read_text()))
    host.start(proxy)
    host.until("ProxySQL serves", partial(run, *sysbench, "--events=100", "run"))

    def used() -> tuple[float, int]:
        stat = Path(f"/proc/{host.pid(proxy.name)}/stat").read_text().rpartition(")")[2].split()
        micros = (int(stat[11]) + int(stat[12])) * 1e6 / os.sysconf("SC_CLK_TCK")
        return micros, sum(file.stat().st_size for file in logs.iterdir())

    before = used()
    summary = run(*sysbench, "--threads=8", "--time=0", f"--events={TRANSACTIONS}", "run")
    after, statements = used(), int(re.findall(r"queries: +(\d+)", summary)[0])
    host.finish(proxy.name, stop=True)
    shutil.rmtree(logs)
    shutil.rmtree(data)
    return (after[0] - before[0]) / statements, (after[1] - before[1]) / statements
