"""What deploy/check runs: main.py BINARIES [CHECK]..."""

import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import compose
import cost
import kubernetes
import systemd
from host import HAS_PROXYSQL, Failure, Host

CHECKS = {"systemd": systemd.check, "kubernetes": kubernetes.check, "compose": compose.check}
BY_NAME = CHECKS | {"cost": cost.measure}


def main(binaries: str, *names: str) -> int:
    if unknown := set(names) - set(BY_NAME):
        print(f"error: there is no {min(unknown)}, only {', '.join(BY_NAME)}", file=sys.stderr)
        return 2
    # So that the servers are stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    if not HAS_PROXYSQL:
        print("NOT RUN: proxysql.cnf, for want of `proxysql` on PATH. Clients go straight to MySQL")
    for name in names or CHECKS:
        with ExitStack() as stack:
            host = Host(Path(binaries), stack)
            try:
                BY_NAME[name](host)
            except Failure as failure:
                print(f"{host.logs()}\n{name}: FAILED: {failure}", file=sys.stderr)
                return 1
        print(f"{name}: ok", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
