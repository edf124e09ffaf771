"""Has systemd's tools read the units, and runs the command of each with its files."""

import os
import secrets
import shlex
from functools import partial
from pathlib import Path

from host import DEPLOY, Host, Program, expect, run

FILES = DEPLOY / "systemd"
# Of 100, where a unit with no sandbox has 96.
MAX_EXPOSURE = 20


def check(host: Host) -> None:
    for unit in FILES.glob("*.service"):
        # `verify` wants the command to be installed.
        copy = host.folder("units") / unit.name
        copy.write_text(unit.read_text().replace(command(unit)[0], "/bin/true"))
        run("systemd-analyze", "verify", "--man=no", copy)
        run("systemd-analyze", "security", "--offline=yes", f"--threshold={MAX_EXPOSURE}", copy)
    if os.geteuid() == 0:
        make_user_and_folders(host.folder("root"))
    else:
        print("NOT RUN: sysusers.conf and tmpfiles.conf, which only root can apply")
    run_sidecar(host)
    run_engine(host)
    host.expect_reachable()


def settings(file: Path) -> dict[str, str]:
    lines = [line for line in file.read_text().splitlines() if not line.startswith("#")]
    return dict(line.split("=", 1) for line in lines if "=" in line)


def command(unit: Path) -> list[str]:
    return shlex.split(settings(unit)["ExecStart"])


def make_user_and_folders(root: Path) -> None:
    (root / "etc").mkdir()
    quiet = {"SYSTEMD_LOG_LEVEL": "warning"}
    run("systemd-sysusers", f"--root={root}", FILES / "sysusers.conf", environment=quiet)
    run("systemd-tmpfiles", f"--root={root}", "--create", FILES / "tmpfiles.conf")
    unit = settings(FILES / "holdtime.service")
    group = (root / "etc/holdtime").stat().st_gid
    is_its_own = f"{unit['User']}:x:{group}:" in (root / "etc/group").read_text()
    expect(is_its_own, "the sidecar cannot read its configuration")


def run_sidecar(host: Host) -> None:
    unit = FILES / "holdtime.service"
    etc, sidecar = host.folder("etc"), Program("holdtime", command(unit))
    sidecar.mounts = {
        "/etc/holdtime": etc,
        f"/var/lib/{settings(unit)['StateDirectory']}": host.folder("state"),
    }
    host.install(FILES / "holdtime.toml", sidecar, etc / "holdtime.toml")
    for name in ("admin-password", "token"):
        (etc / name).write_text(secrets.token_hex(16))
    host.start(sidecar)
    host.until("the sidecar serves", partial(host.get, "local", 9733, "/metrics"))
    host.finish(sidecar.name, stop=True)
    expect((host.folder("state") / "checkpoint").exists(), "the sidecar left no checkpoint")


def run_engine(host: Host) -> None:
    variables = settings(FILES / "engine.env")
    # Straight to MySQL: the Compose stack has it behind the proxy.
    url = variables["HOLDTIME_ENGINE_DATABASE_URL"].replace("127.0.0.1:6033", "mysql:3306")
    variables |= {"HOLDTIME_ENGINE_DATABASE_URL": url, "HOLDTIME_ENGINE_TOKEN": secrets.token_hex()}
    engine = Program("engine", command(FILES / "holdtime-engine.service"), variables)
    host.start_mysql("shop", "shop", "password")
    host.execute(engine, "holdtime-engine", "migrate")
    host.start(engine)
    host.until("the engine is ready", partial(host.get, "local", 9734, "/readyz"))
    host.finish(engine.name, stop=True)
