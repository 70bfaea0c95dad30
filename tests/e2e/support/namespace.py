"""A namespace whose pods run on real kubelets."""

from dataclasses import dataclass

from e2e.support.context import CONTEXT
from harness import namespace
from waiting import poll


@dataclass(frozen=True)
class Pod:
    raw: dict

    @property
    def name(self) -> str:
        return self.raw["metadata"]["name"]

    @property
    def node(self) -> str | None:
        return self.raw["spec"].get("nodeName")

    @property
    def address(self) -> str:
        return self.raw["status"]["podIP"]

    @property
    def phase(self) -> str:
        return self.raw["status"]["phase"]

    @property
    def is_terminating(self) -> bool:
        return "deletionTimestamp" in self.raw["metadata"]

    @property
    def is_running(self) -> bool:
        return self.phase == "Running" and not self.is_terminating

    @property
    def container(self) -> dict:
        """The status of its only ordinary container."""
        return self.raw["status"]["containerStatuses"][0]


class Namespace(namespace.Namespace):
    def __init__(self, name: str) -> None:
        super().__init__(CONTEXT, name)

    def make(self, labels: dict | None = None) -> None:
        super().make(labels)
        poll("a service account", lambda: self.get("serviceaccounts/default"))

    def remove(self) -> None:
        CONTEXT.call("DELETE", f"/api/v1/namespaces/{self.name}").ok()

    def lift_pod_security(self) -> None:
        self.label({"pod-security.kubernetes.io/enforce": "privileged"})

    def pod(self, name: str) -> Pod:
        return Pod(self.get(f"pods/{name}"))

    def pods(self) -> list[Pod]:
        return [Pod(item) for item in self.list("pods")]

    def running_pods(self) -> list[Pod]:
        return [pod for pod in self.pods() if pod.is_running]

    def url_of(self, service: str) -> str:
        spec = self.get(f"services/{service}")["spec"]
        return f"http://{spec['clusterIP']}:{spec['ports'][0]['port']}"

    def delete_pods(self, *names: str, force: bool = False) -> None:
        options = ["--force", "--grace-period=0"] if force else []
        self.kubectl("delete", "pods", *names, "--wait=false", "--ignore-not-found", *options)

    def log(self, pod: str) -> str:
        """Empty if the pod has not started, or has gone."""
        log = self.kubectl("logs", pod, check=False).stdout
        # The kubelet may say that as if it were the log, and with no line end.
        return "" if log.startswith("unable to retrieve container logs") else log
