"""Has Compose read compose.yaml, and runs the stack that it describes, but for Grafana."""

import json
import re
import urllib.parse
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from host import DEPLOY, HAS_PROXYSQL, Host, Program, expect, run

Service = dict[str, Any]

SHORT_SALE = {"NEIGHBOURS": "", "RATE": "10", "DURATION": "5s"}


def check(host: Host) -> None:
    command = ["docker-compose", "--file", f"{DEPLOY}/compose.yaml", "config", "--format", "json"]
    services: dict[str, Service] = json.loads(run(*command, environment=SHORT_SALE))["services"]
    host.networks |= {name for name, service in services.items() if "network_mode" not in service}
    check_grafana(host, services.pop("grafana"))
    programs = {name: prepare(host, name, service) for name, service in services.items()}
    start(host, services, programs)
    host.finish("sale")

    goals = [
        'up{job="holdtime"} == 1',
        'holdtime_engine_requests_total{job="holdtime-engine", operation="claim", outcome="ok"}',
    ]
    if HAS_PROXYSQL:
        goals += [
            "holdtime_pool_size_connections",
            'holdtime_hold_seconds_total{tag="checkout_completion"}',
            'holdtime_hold_seconds_total{tag="inventory_reserve"}',
        ]
    for goal in goals:
        query = "query?" + urllib.parse.urlencode({"query": f"({goal}) > 0"})
        host.until(f"Prometheus has {goal}", partial(ask_prometheus, host, query, "result"))
    expect(ask_prometheus(host, "rules", "groups"), "Prometheus has no rules")
    if HAS_PROXYSQL:
        print(host.execute(programs["sidecar"], "holdtime", "doctor"))
        expect(not any(host.scratch.rglob("*.log.0*")), "the proxy writes a log file")
    host.expect_reachable()
    for name in ("engine", "sidecar"):
        host.finish(name, stop=True)


def prepare(host: Host, name: str, service: Service) -> Program:
    program = Program(
        name,
        (service.get("entrypoint") or []) + (service.get("command") or []),
        service.get("environment", {}),
        network=service.get("network_mode", name).removeprefix("service:"),
    )
    expect("max-size" in service.get("logging", {}).get("options", {}), f"{name}'s output grows")
    files = {}
    for volume in service.get("volumes", []):
        source = Path(volume["source"])
        if volume["type"] == "volume":
            source = host.folder(f"volumes/{source}")
        elif not source.is_dir():
            files[source] = host.folder(name) / source.name
        program.mounts[volume["target"]] = files.get(source, source)
    for source, copy in files.items():
        host.install(source, program, copy)
    for port in service.get("ports", []):
        expect(port.get("host_ip") == "127.0.0.1", f"{name} publishes a port beyond loopback")
        host.reach(name, port["target"])
    if build := service.get("build"):
        expect(Path(build["context"], build["dockerfile"]).is_file(), f"{name} has no Dockerfile")
    return program


def start(host: Host, services: dict[str, Service], programs: dict[str, Program]) -> None:
    needs = {name: service.get("depends_on", {}) for name, service in services.items()}
    for name in TopologicalSorter(needs).static_order():
        for other, need in needs[name].items():
            if need["condition"] == "service_completed_successfully":
                host.finish(other)
            elif need["condition"] == "service_healthy":
                _, *probe = services[other]["healthcheck"]["test"]
                host.until(f"{other} is healthy", partial(passes, host, programs[other], probe))
        if name == "mysql":
            given = programs[name].environment
            host.start_mysql(given["MYSQL_DATABASE"], given["MYSQL_USER"], given["MYSQL_PASSWORD"])
        else:
            host.start(programs[name])


def passes(host: Host, program: Program, probe: list[str]) -> bool:
    host.execute(program, *probe)
    return True


def ask_prometheus(host: Host, route: str, field: str) -> object:
    return json.loads(host.get("prometheus", 9090, f"/api/v1/{route}"))["data"][field]


def check_grafana(host: Host, service: Service) -> None:
    """Only that its provisioning names this stack's Prometheus, and a folder with dashboards."""
    mounts = {volume["target"]: Path(volume["source"]) for volume in service["volumes"]}
    files = mounts["/etc/grafana/provisioning"].glob("*/*.y*ml")
    text = "".join(file.read_text() for file in files)
    urls, paths = re.findall(r"(?m)^ +url: (\S+)", text), re.findall(r"(?m)^ +path: (\S+)", text)
    expect(urls and paths, "Grafana has no data source or no dashboards")
    for url in map(urllib.parse.urlsplit, urls):
        host.reach(url.hostname or "", url.port or 80)
    for path in paths:
        expect(path in mounts and any(mounts[path].glob("*.json")), f"no dashboards in {path}")
