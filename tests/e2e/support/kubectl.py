"""Running kubectl and other commands, as a user would."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def run(*command: object, stdin: str | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=300)
    if result.returncode != 0:
        raise CommandError(f"{' '.join(words)}: {result.stderr}")
    return result.stdout


class CommandError(Exception):
    pass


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


@dataclass(frozen=True)
class Namespace:
    name: str

    def kubectl(self, *arguments: object, stdin: str | None = None) -> str:
        return run("kubectl", "--namespace", self.name, *arguments, stdin=stdin)

    def apply(self, *objects: dict) -> None:
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--filename", "-", stdin=json.dumps(items))

    def get(self, *arguments: str) -> dict:
        """Empty if there is no such object."""
        return json.loads(self.kubectl("get", *arguments, "-ojson", "--ignore-not-found") or "{}")

    def pod(self, name: str) -> Pod:
        return Pod(self.get("pod", name))

    def pods(self) -> list[Pod]:
        return [Pod(item) for item in self.get("pods").get("items", [])]

    def running_pods(self) -> list[Pod]:
        return [pod for pod in self.pods() if pod.is_running]

    def delete_pods(self, *names: str, force: bool = False) -> None:
        options = ["--force", "--grace-period=0"] if force else []
        self.kubectl("delete", "pods", *names, "--wait=false", "--ignore-not-found", *options)

    def log(self, pod: str) -> str:
        """Empty if the pod has not started, or has gone."""
        try:
            return self.kubectl("logs", pod)
        except CommandError:
            return ""
