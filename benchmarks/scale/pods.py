"""From applying a resource until its pods exist, for an ElasticCluster and for a Job."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing

from api.support.namespace import Namespace
from harness.manifests import TEMPLATE, manifest, merge

from benchmarks.scale.bench import Bench, say
from benchmarks.scale.daemons import running
from benchmarks.scale.report import Row
from benchmarks.scale.stage import Stage, staged

Apply = Callable[[Namespace, int], None]

# So that watching takes little from those that are timed.
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
NO_RATE_LIMIT = ("--kube-api-qps=100000", "--kube-api-burst=100000")


def apply_cluster(namespace: Namespace, pods: int) -> None:
    namespace.create("elasticclusters", manifest(maxWorkers=pods))


def apply_job(namespace: Namespace, pods: int) -> None:
    template = merge(TEMPLATE, {"spec": {"restartPolicy": "Never"}})
    spec = {"parallelism": pods, "completions": pods, "template": template}
    job = {"metadata": {"name": "demo"}, "spec": spec}
    path = f"/apis/batch/v1/namespaces/{namespace.name}/jobs"
    namespace.control_plane.call("POST", path, job).ok()


def seconds_to_create(stage: Stage, apply: Apply, pods: int) -> float:
    plane, namespace = stage.plane, Namespace(stage.plane)
    path = f"/api/v1/namespaces/{namespace.name}/pods?watch=true&resourceVersion=0"
    began, created = time.monotonic(), set()
    apply(namespace, pods)
    # The API server ends a watch that falls behind. A new one begins with every pod there is.
    while True:
        watch = plane.server.open("GET", path, plane.admin_token, None, METADATA_ONLY, 60)
        with closing(watch):
            for change in map(json.loads, watch):
                if change["type"] == "ADDED":
                    created.add(change["object"]["metadata"]["name"])
                if len(created) == pods:
                    return time.monotonic() - began


def best(stage: Stage, apply: Apply, pods: int, runs: int) -> float:
    # The controller has started, and filled its caches, once it has made a pod.
    seconds_to_create(stage, apply, 1)
    return min(seconds_to_create(stage, apply, pods) for _ in range(runs))


def best_of_jobs(stage: Stage, pods: int, runs: int, *options: str) -> float:
    """With no other controller to compete, and as an administrator, who is never throttled."""
    say(" ".join(("Running the Job controller", *options)))
    alone = ("--controllers=job-controller", "--leader-elect=false", "--secure-port=0")
    kubeconfig = f"--kubeconfig={stage.plane.kubeconfig}"
    with running(stage.directory, "kube-controller-manager", kubeconfig, *alone, *options):
        return best(stage, apply_job, pods, runs)


def run(bench: Bench) -> Iterator[Row]:
    pods, runs = bench.pick(500, 10), bench.pick(3, 1)
    with staged(bench, "pods", replicas=0) as stage:
        # Its rate limit decides this figure, so one run is enough.
        shipped = best_of_jobs(stage, pods, 1)
        unlimited = best_of_jobs(stage, pods, runs, *NO_RATE_LIMIT)
        for _ in range(bench.pick(2, 1)):
            stage.operator.start()
        ours = best(stage, apply_cluster, pods, runs)
    work = f"{pods} pods, from apply to created"
    yield Row(work, ours, "s", ("Job controller", shipped))
    yield Row(work, ours, "s", ("Job controller with no rate limit", unlimited))
