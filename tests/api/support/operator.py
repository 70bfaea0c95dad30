"""The operator as child processes, with the chart's service account and nothing more."""

import base64
import json
import signal

import urllib3
from harness.chart import render
from harness.https import Server, Unreachable
from harness.processes import BINARY, Daemon, free_port
from waiting import wait_for

AGENT_IMAGE = "elastic-cluster:test"
LEASE = "leases/elastic-cluster"
CA_MAP = "configmaps/elastic-cluster-ca"
ACCESS_KINDS = {"ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}


def published_ca(namespace):
    return (namespace.get(CA_MAP) or {}).get("data", {}).get("ca.crt")


def is_trusted_with(replica, ca):
    try:
        return (
            Server(replica.address, replica.operator.port, ca).call("GET", "/health").status == 200
        )
    except Unreachable:
        return False


class Operator:
    """One release of the chart in `home`. With no namespace to watch, it watches all."""

    def __init__(self, home, directory, watched=(), tls_dir=None, outage_tolerance=120):
        self.home, self.directory, self.tls_dir = home, directory, tls_dir
        self.port = free_port()
        self.url = f"https://localhost:{self.port}"
        self.replicas, self.may_be_denied = [], False
        self.options = [f"--outage-tolerance-seconds={outage_tolerance}"]
        values = {}
        if names := ",".join(namespace.name for namespace in watched):
            self.options.append(f"--watch-namespaces={names}")
            values["watchNamespaces"] = names.split(",")
        if tls_dir:
            self.options.append(f"--tls-dir={tls_dir}")
            values["tls"] = {"existingSecret": "given"}
        self.access = self._install_access(values)
        self.token = home.token("elastic-cluster", audience=None)
        # With no Lease to say otherwise, a first leader waits 10 s for a predecessor's leases.
        annotations = {"elasticcluster.dev/longest-lease-seconds": "2"}
        home.create("leases", {"metadata": {"name": "elastic-cluster", "annotations": annotations}})

    def _install_access(self, values):
        objects = [it for it in render(self.home.name, **values) if it["kind"] in ACCESS_KINDS]
        for it in objects:
            group = "/api/v1" if it["apiVersion"] == "v1" else f"/apis/{it['apiVersion']}"
            namespace = it["metadata"].get("namespace")
            scope = f"/namespaces/{namespace}" if namespace else ""
            self.home.control_plane.call("POST", f"{group}{scope}/{it['kind'].lower()}s", it).ok()
        return objects

    def start(self, proxy=None, binary=BINARY, number=None):
        """Adds a replica. The first one leads by the time this returns."""
        replica = Replica(self, number or len(self.replicas) + 1, proxy, binary)
        self.replicas.append(replica)
        replica.wait_until_ready()
        if len(self.replicas) == 1:
            wait_for(replica.leads)
        return replica

    def restart(self, proxy=None):
        """Replaces the only replica, as an upgrade without a standby does."""
        (old,) = self.running()
        old.terminate()
        new = self.start(proxy)
        wait_for(new.leads)
        return new

    def running(self):
        return [it for it in self.replicas if it.server and not it.stopped]

    def ca(self):
        if self.tls_dir:
            return (self.tls_dir / "ca.crt").read_text()
        secret = self.home.get("secrets/elastic-cluster-tls")
        return base64.b64decode(secret["data"]["tls.crt"]).decode()

    def lease(self):
        return (self.home.get(LEASE) or {}).get("spec", {})

    def log(self):
        return "".join(f"-- {it.name}\n{it.daemon.log.read_text()}" for it in self.replicas)

    def stop(self):
        """Fails if a replica has died, or has needed a right that the chart does not give."""
        died = [it.name for it in self.running() if it.daemon.process.poll() is not None]
        for replica in self.replicas:
            replica.kill()
        assert not died, self.log()
        denied = f'"system:serviceaccount:{self.home.name}:elastic-cluster" cannot'
        assert self.may_be_denied or denied not in self.log().replace("\\", "")


class DeployedOperator(Operator):
    """Runs what a Deployment that is already in `home` describes, as no kubelet does."""

    def _install_access(self, values):
        return []

    def start(self, proxy=None):
        deployment = json.loads(self.home.kubectl("get", "deploy/elastic-cluster", "-ojson").stdout)
        pod = deployment["spec"]["template"]["spec"]
        _, *flags = pod["containers"][0]["args"]
        self.options = [it for it in flags if not it.startswith(("--url=", "--agent-image="))]
        self.token = self.home.token(pod["serviceAccountName"], audience=None)
        return super().start(proxy)


class Replica:
    def __init__(self, operator, number, proxy, binary):
        self.operator, self.name = operator, f"operator-{number}"
        self.address = f"127.0.0.{number}"
        self.server, self.stopped = None, False
        self.probes = urllib3.HTTPConnectionPool(self.address, free_port(), retries=False)
        kubeconfig = operator.home.control_plane.write_kubeconfig(
            operator.directory / f"{self.name}.json", operator.token, proxy
        )
        self.daemon = Daemon(
            operator.directory / f"{self.name}.log",
            binary,
            "operator",
            f"--namespace={operator.home.name}",
            f"--pod-name={self.name}",
            f"--pod-ip={self.address}",
            f"--listen={self.address}:{operator.port}",
            f"--health-listen={self.address}:{self.probes.port}",
            f"--url={operator.url}",
            f"--agent-image={AGENT_IMAGE}",
            *operator.options,
            KUBECONFIG=kubeconfig,
            # As in the chart.
            MALLOC_MMAP_THRESHOLD_="65536",
        )

    def wait_until_ready(self):
        def ready():
            self.daemon.check_running()
            try:
                return self.probe("/readyz").status == 200
            except Unreachable:
                return False

        wait_for(ready)
        self.trust(self.operator.ca())

    def trust(self, ca):
        self.server = Server(self.address, self.operator.port, ca)

    def probe(self, path):
        return self.probes.request("GET", path, timeout=30)

    def metrics(self):
        lines = self.probe("/metrics").data.decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {series: float(value) for series, _, value in samples}

    def leads(self):
        return self.metrics()["elastic_cluster_leader"] == 1

    def terminate(self):
        self.stopped = True
        self.daemon.process.terminate()
        assert self.daemon.process.wait(timeout=45) == 0

    def kill(self):
        self.stopped = True
        self.daemon.kill()

    def freeze(self):
        self.daemon.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.daemon.process.send_signal(signal.SIGCONT)
