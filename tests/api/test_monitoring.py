"""The dashboard's and the alerts' queries on real metrics, in a real Prometheus. And the logs."""

import itertools
import json
import math
import re
import shutil
from datetime import datetime
from string import Template

import pytest
from api.support.prometheus import Prometheus
from harness.chart import ON, alert_rules, render_one
from harness.manifests import sharded
from waiting import wait_for, wait_to_match


@pytest.fixture
def operator(install):
    operator = install()
    flags = render_one("Deployment", logFormat="json")["spec"]["template"]["spec"]["containers"][0]
    operator.options += [it for it in flags["args"] if it.startswith("--log-format")]
    operator.start()
    operator.start()
    return operator


@pytest.fixture
def prometheus(operator, tmp_path, cleanup):
    if not shutil.which("prometheus"):
        pytest.skip("needs prometheus")
    prometheus = Prometheus(operator, tmp_path)
    cleanup.callback(prometheus.daemon.kill)
    prometheus.wait_until_ready()
    return prometheus


def fail(worker):
    worker.crash()
    worker.pod.end(137, "OOMKilled")


def dashboard_queries():
    (text,) = render_one("ConfigMap", monitoring={"dashboard": ON})["data"].values()
    dashboard = json.loads(text)
    panels = [it["expr"] for panel in dashboard["panels"] for it in panel["targets"]]
    variables = [it for it in dashboard["templating"]["list"] if it["type"] == "query"]
    return panels, {it["name"]: it["query"] for it in variables}


def test_every_query_of_the_dashboard_has_an_answer(operator, prometheus, create_for, namespace):
    cluster = create_for(operator, **sharded(4, replicas=1))
    cluster.form(1)
    # A rate needs a sample from before the event.
    wait_for(lambda: prometheus.query("elastic_cluster_workers == 1"))
    cluster.edit(replicas=2)
    second = cluster.join(1)
    cluster.wait_until_settled(2)
    fail(second)
    cluster.wait_for(failures={"total": 1}, shards={"active": 4})
    panels, variables = dashboard_queries()

    chosen = {"__rate_interval": "5m", "__range": "5m"}
    for name, query in variables.items():
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
        series = prometheus.query(Template(selector).substitute(chosen))
        (chosen[name],) = {it[label] for it in series}
    assert (chosen["namespace"], chosen["cluster"]) == (namespace.name, cluster.name)

    def unanswered():
        answers = {it: prometheus.query(Template(it).substitute(chosen)) for it in panels}
        return [it for it in panels if all(math.isnan(one["value"]) for one in answers[it])]

    wait_to_match(unanswered, [])
    causes = wait_for(lambda: prometheus.query("elastic_cluster_failure_causes_total > 0"))
    assert [(it["cause"], it["value"]) for it in causes] == [("ContainerEnded", 1)]
    wait_for(lambda: prometheus.query("elastic_cluster_move_duration_seconds_count >= 2"))
    leaders = {it["pod"]: it["value"] for it in prometheus.query("elastic_cluster_leader")}
    assert leaders == {"operator-1": 1, "operator-2": 0}


def test_every_alert_finds_its_trouble_and_no_other(operator, prometheus, create_for):
    rules = alert_rules(operator.home.name)

    def found():
        """A short range stands in for minutes of trouble."""
        queries = {name: it["expr"].replace("[5m]", "[5s]") for name, it in rules.items()}
        answers = {name: prometheus.query(query) for name, query in queries.items()}
        return sorted(
            (name.removeprefix("ElasticCluster"), it.get("cluster"))
            for name, answer in answers.items()
            for it in answer
        )

    create_for(operator, "well", **sharded(1, maxWorkers=1)).form(1)
    create_for(operator, "queued", **sharded(1))
    create_for(operator, "unpulled", maxWorkers=1).pod(0).wait("ImagePullBackOff", "no such image")
    fail(*create_for(operator, "lost", **sharded(1, maxWorkers=1)).form(1))
    strict = {"maxConsecutiveFailures": 1, "onExceeded": "Fail"}
    fail(*create_for(operator, "ended", maxWorkers=1, tolerance=strict).form(1))
    troubles = [("Failed", "ended"), ("NotRunning", "lost"), ("Stalled", "unpulled")]
    wait_to_match(found, troubles)

    leader, standby = operator.running()
    leader.terminate()
    wait_to_match(found, sorted([*troubles, ("NoStandby", None)]))

    standby.terminate()
    wait_to_match(found, [("NoLeader", None)])


def test_a_job_has_metrics_of_its_step_its_goodput_and_its_slow_rank(
    operator, prometheus, create_for
):
    cluster = create_for(operator, process={"mode": "PerRank"}, maxWorkers=3)
    workers = cluster.form(3)
    steps = itertools.count(1)

    def metrics():
        step = next(steps)
        for worker in workers:
            epoch, rank = worker.assignment.get("epoch", 0), worker.assignment.get("rank", 0)
            report = {"rank": rank, "step": step, "busySeconds": 0.3 if rank == 2 else 0.1}
            made = {"first": 0, "last": step, "milliseconds": step}
            worker.extra = {"training": {"epoch": epoch, "steps": made, "ranks": [report]}}
        names = "step", "goodput_ratio", "slowest_rank"
        found = [
            it["value"] for name in names for it in prometheus.query(f"elastic_cluster_{name}")
        ]
        return len(found) == len(names) and found

    step, goodput, slowest = wait_for(metrics)
    assert (0 < step < next(steps), 0 <= goodput <= 1, slowest) == (True, True, 2)


def test_json_logs_have_one_object_a_line_and_name_the_cluster(operator, create_for, namespace):
    cluster = create_for(operator, maxWorkers=1)
    fail(*cluster.form(1))
    cluster.wait_for_event("WorkerFailed")
    for replica in operator.running():
        replica.terminate()

    logs = (it.daemon.log.read_text() for it in operator.replicas)
    entries = [json.loads(line) for log in logs for line in log.splitlines()]

    for entry in entries:
        assert datetime.strptime(entry["timestamp"], "%Y-%m-%dT%H:%M:%S.%f%z")
        assert entry["level"] in ("INFO", "WARN", "ERROR")
        assert entry["message"]
    failures = [it for it in entries if "OOMKilled" in json.dumps(it)]
    assert {it["cluster"] for it in failures} == {f"{namespace.name}/demo"}
