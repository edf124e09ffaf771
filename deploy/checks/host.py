"""Runs what a deployment would start as local processes, with its paths and addresses rewritten."""

import os
import random
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

DEPLOY = Path(__file__).resolve().parent.parent
HAS_PROXYSQL = shutil.which("proxysql") is not None
# Only a bound on a check that fails.
PATIENCE_SECONDS = 180

# HOST:PORT, bash's /dev/tcp/HOST/PORT, or a server of proxysql.cnf.
ADDRESS = re.compile(r'(?<![\w.-])([a-z][\w-]*|\d+(?:\.\d+){3})([:/]|" port = )(\d{4})\b')
PATH = re.compile(r"(?<![\w/.:*-])/(?!dev/)[a-z][\w/.-]*")


class Failure(Exception):
    pass


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def run(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    """The output of a tool, which must succeed and warn of nothing."""
    variables = os.environ | (environment or {})
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    said = f"{' '.join(map(str, command))}:\n{done.stdout}{done.stderr}"
    expect(done.returncode == 0 and not done.stderr, said)
    return done.stdout


@dataclass
class Program:
    """A container, or a unit's process."""

    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    # What it sees at each path. It may name no other.
    mounts: dict[str, Path] = field(default_factory=dict)
    # The name that others reach it by. Programs with the same one share their loopback.
    network: str = "local"


class Host:
    def __init__(self, binaries: Path, stack: ExitStack) -> None:
        self.scratch = Path(stack.enter_context(TemporaryDirectory(prefix="holdtime-deploy-")))
        self.networks = {"local", "mysql"}
        self._binaries, self._stack = binaries, stack
        self._ports: dict[tuple[str, int], int] = {}
        self._open: set[tuple[str, int]] = set()
        self._reached: set[tuple[str, int]] = set()
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def folder(self, name: str) -> Path:
        (self.scratch / name).mkdir(parents=True, exist_ok=True)
        return self.scratch / name

    def port(self, network: str, number: int) -> int:
        """The port on loopback that stands for that one. It is below the range of outgoing ones."""
        if number == 6033 and not HAS_PROXYSQL:
            return self.port("mysql", 3306)
        while (network, number) not in self._ports:
            port = random.randrange(20_000, 32_000)
            with socket.socket() as probe:
                if port not in self._ports.values() and probe.connect_ex(("127.0.0.1", port)):
                    self._ports[network, number] = port
        return self._ports[network, number]

    def reach(self, network: str, number: int) -> int:
        """The same, for a client on another network."""
        expect(network in self.networks, f"there is no host {network}")
        self._reached.add((network, number))
        return self.port(network, number)

    def expect_reachable(self) -> None:
        """Here everything shares one loopback, so a connection that succeeds does not show this."""
        closed = self._reached - self._open - {("mysql", 3306)}
        expect(not closed, f"nothing listens for other hosts on {closed}")

    def rewrite(self, text: str, program: Program) -> str:
        def address(match: re.Match[str]) -> str:
            name, number = match[1], int(match[3])
            if name == "0.0.0.0":
                self._open.add((program.network, number))
            if name in ("0.0.0.0", "127.0.0.1"):
                return f"127.0.0.1{match[2]}{self.port(program.network, number)}"
            return f"127.0.0.1{match[2]}{self.reach(name, number)}"

        def path(match: re.Match[str]) -> str:
            mounts = [mount for mount in program.mounts if Path(match[0]).is_relative_to(mount)]
            expect(mounts, f"{program.name} has no {match[0]}")
            mount = max(mounts, key=len)
            return str(program.mounts[mount]) + match[0].removeprefix(mount)

        return PATH.sub(path, ADDRESS.sub(address, text))

    def install(self, source: Path, program: Program, destination: Path) -> None:
        """Copies a program's configuration file."""
        text = re.sub(r"(?m)^\s*#.*$", "", source.read_text())
        destination.write_text(self.rewrite(text, program))

    def _prepare(self, program: Program, command: list[str]) -> tuple[list[str], dict[str, str]]:
        name = Path(command[0]).name
        name = str(self._binaries / f"{name}-under-test") if name.startswith("holdtime") else name
        variables = {key: self.rewrite(text, program) for key, text in program.environment.items()}
        return [name, *(self.rewrite(word, program) for word in command[1:])], variables

    def execute(self, program: Program, *command: str) -> str:
        """Runs another command where the program runs."""
        words, variables = self._prepare(program, list(command))
        return run(*words, environment=variables)

    def start(self, program: Program) -> None:
        words, variables = self._prepare(program, program.command)
        if words[0] != "proxysql" or HAS_PROXYSQL:
            self.spawn(program.name, *words, environment=variables)

    def spawn(
        self, name: str, *command: str | Path, environment: dict[str, str] | None = None
    ) -> None:
        with (self.folder("output") / name).open("ab") as log:
            variables = os.environ | (environment or {})
            process = subprocess.Popen(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        self._running[name] = process

    def pid(self, name: str) -> int:
        return self._running[name].pid

    def finish(self, name: str, stop: bool = False) -> None:
        """Waits for a program to exit with 0, after SIGTERM if it is to be stopped."""
        process = self._running.pop(name)
        if stop:
            process.terminate()
        self.until(f"{name} exits", lambda: process.poll() is not None)
        expect(process.returncode == 0, f"{name} exited with {process.returncode}")

    def until(self, goal: str, is_met: Callable[[], object]) -> None:
        deadline, cause = time.monotonic() + PATIENCE_SECONDS, ""
        while time.monotonic() < deadline:
            try:
                if is_met():
                    return
            except (Failure, OSError) as error:
                cause = f": {error}"
            for name, process in self._running.items():
                expect(not process.poll(), f"{name} exited with {process.returncode}")
            time.sleep(0.3)
        raise Failure(f"gave up waiting until {goal}{cause}")

    def get(self, network: str, number: int, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://127.0.0.1:{self.reach(network, number)}{path}"
        with direct.open(url, timeout=PATIENCE_SECONDS) as response:
            return str(response.read().decode())

    def start_mysql(self, database: str, user: str, password: str) -> None:
        """As mysql:3306, with what MySQL's image would make of these three."""
        folder, port = self.folder("mysqld"), self.port("mysql", 3306)
        (folder / "init.sql").write_text(
            f"CREATE DATABASE {database};\nCREATE USER {user} IDENTIFIED BY '{password}';\n"
            f"GRANT ALL ON {database}.* TO {user};\n"
        )
        # --user is needed by root, and passed over for anyone else.
        mysqld = ["mysqld", "--no-defaults", "--user=root", f"--datadir={folder}/data"]
        mysqld += [f"--tmpdir={folder}", f"--socket={folder}/socket", "--secure-file-priv=NULL"]
        mysqld += ["--bind-address=127.0.0.1", f"--port={port}", "--loose-mysqlx=OFF"]
        self.spawn("mysql", *mysqld, "--initialize-insecure")
        self.finish("mysql")
        self.spawn("mysql", *mysqld, f"--init-file={folder}/init.sql")
        log = self.folder("output") / "mysql"
        self.until("MySQL is ready", lambda: "ready for connections" in log.read_text())

    def logs(self) -> str:
        """The last lines of each program."""
        files = sorted(self.folder("output").iterdir())
        lines = ((file.name, file.read_text(errors="replace").splitlines()[-8:]) for file in files)
        return "\n".join(f"{name} | {line}" for name, last in lines for line in last)
