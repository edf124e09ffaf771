"""Applies the manifest to a real API server with no nodes, and runs the containers of its pod."""

import json
import os
import secrets
from functools import partial
from typing import Any

from host import DEPLOY, HAS_PROXYSQL, Host, Program, expect, run

# The keys of the Secrets that deploy/README.md has the user make.
SIDECAR_SECRET = {"admin-password": "demo-admin-password", "token": secrets.token_hex(16)}


def check(host: Host) -> None:
    kubectl = start_api_server(host)
    run(*kubectl, "create", "namespace", "shop")
    # A Deployment is only warned of, and `run` fails on a warning.
    run(*kubectl, "label", "namespace", "shop", "pod-security.kubernetes.io/warn=restricted")
    kubectl += ["--namespace=shop"]
    run(*kubectl, "apply", "--validate=strict", "--filename", DEPLOY / "kubernetes/proxysql.yaml")
    deployment = json.loads(run(*kubectl, "get", "deployment/proxysql", "--output=json"))
    pod = deployment["spec"]["template"]["spec"]
    run_pod(host, pod)
    discover(host, kubectl, pod)
    host.finish("holdtime", stop=True)


def start_api_server(host: Host) -> list[str]:
    """Gives the start of a kubectl command for it."""
    folder, token = host.folder("cluster"), secrets.token_hex(16)
    etcd, peers = (f"http://127.0.0.1:{host.port('etcd', port)}" for port in (2379, 2380))
    port = host.port("api", 6443)
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", folder / "key")
    host.spawn(
        "etcd",
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    )
    host.spawn(
        "kube-apiserver",
        "kube-apiserver",
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--disable-admission-plugins=ServiceAccount",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens",
        "--service-account-issuer=check",
        f"--service-account-key-file={folder}/key",
        f"--service-account-signing-key-file={folder}/key",
        "--service-cluster-ip-range=10.0.0.0/24",
    )
    cluster = {"server": f"https://127.0.0.1:{port}"}
    cluster["certificate-authority"] = f"{folder}/apiserver.crt"
    config = {
        "clusters": [{"name": "check", "cluster": cluster}],
        "users": [{"name": "check", "user": {"token": token}}],
        "contexts": [{"name": "check", "context": {"cluster": "check", "user": "check"}}],
        "current-context": "check",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    kubectl = ["kubectl", f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/cache"]
    host.until("the API server is ready", partial(run, *kubectl, "get", "--raw=/readyz"))
    return kubectl


def run_pod(host: Host, pod: dict[str, Any]) -> None:
    folders = {
        volume["name"]: host.folder(volume.get("secret", {}).get("secretName", volume["name"]))
        for volume in pod["volumes"]
    }
    (sidecar,), (proxy,) = pod["initContainers"], pod["containers"]
    observer, proxysql = (
        Program(
            container["name"],
            container["command"],
            {variable["name"]: variable["value"] for variable in container.get("env", [])},
            {mount["mountPath"]: folders[mount["name"]] for mount in container["volumeMounts"]},
        )
        for container in (sidecar, proxy)
    )
    for key, value in SIDECAR_SECRET.items():
        (host.folder("holdtime") / key).write_text(value)
    host.install(DEPLOY / "proxysql.cnf", proxysql, host.folder("proxysql") / "proxysql.cnf")

    host.start(observer)
    probe = sidecar["livenessProbe"]["httpGet"]
    ports = {port["name"]: port["containerPort"] for port in sidecar["ports"]}
    get = partial(host.get, "local", ports[probe["port"]])
    host.until("the sidecar is alive with no proxy", partial(get, probe["path"]))
    host.start(proxysql)
    if HAS_PROXYSQL:
        host.until("it reads the pools", lambda: "holdtime_pool_size_" in get("/metrics"))
        doctor = host.execute(observer, "holdtime", "doctor")
        expect("ok       buffer:" in doctor, f"the proxy's buffer is not on:\n{doctor}")
    host.reach("local", proxy["ports"][0]["containerPort"])
    host.expect_reachable()


def discover(host: Host, kubectl: list[str], pod: dict[str, Any]) -> None:
    """Lists the running pod as a kubelet would, and has Prometheus find it by prometheus.yml."""
    folder = host.folder("cluster")
    for container in pod["initContainers"] + pod["containers"]:
        for port in container["ports"]:
            port["containerPort"] = host.port("local", port["containerPort"])
    listed = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "proxysql-0"}, "spec": pod}
    (folder / "pod.json").write_text(json.dumps(listed))
    run(*kubectl, "create", "--filename", folder / "pod.json")
    status = json.dumps({"status": {"podIP": "127.0.0.1"}})
    run(*kubectl, "patch", "pod/proxysql-0", "--subresource=status", f"--patch={status}")

    job = (DEPLOY / "kubernetes/prometheus.yml").read_text()
    job = job.replace("role: pod", f"{{ role: pod, kubeconfig_file: {folder}/kubeconfig }}")
    (folder / "prometheus.yml").write_text(f"global: {{ scrape_interval: 1s }}\n{job}")
    host.spawn(
        "prometheus",
        os.environ["PROMETHEUS_FOR_KUBERNETES"],
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/prometheus",
        f"--web.listen-address=127.0.0.1:{host.port('local', 9090)}",
    )

    def scrapes_only_the_sidecar() -> bool:
        targets = json.loads(host.get("local", 9090, "/api/v1/targets"))["data"]["activeTargets"]
        found = [(target["labels"], target["health"]) for target in targets]
        return found == [({"job": "holdtime", "instance": "proxysql-0"}, "up")]

    host.until("Prometheus scrapes the sidecar", scrapes_only_the_sidecar)
