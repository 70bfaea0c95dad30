"""The chart's roles for people, against what the commands and kubectl ask for."""

import json

import pytest
from harness.chart import render
from harness.manifests import sharded
from harness.processes import BINARY
from waiting import wait_for

GROUP = "rbac.authorization.k8s.io"


def cluster_roles(home):
    rbac = {"rolesForPeople": True, "aggregateToDefaultRoles": True}
    objects = render(home.name, rbac=rbac, watchNamespaces=[home.name])
    assert "ClusterRoleBinding" not in {it["kind"] for it in objects}
    roles = (it for it in objects if it["kind"] == "ClusterRole")
    return {it["metadata"]["name"].rpartition(":")[2]: it for it in roles}


class Person:
    def __init__(self, namespace, home, directory):
        self.namespace, self.home, self.plane = namespace, home, namespace.control_plane
        token = namespace.token(audience=None)
        self.kubeconfig = self.plane.write_kubeconfig(directory / "person.json", token)

    def bind(self, role, where):
        definition = cluster_roles(self.home)[role]
        name = definition["metadata"]["name"]
        created = self.plane.call("POST", f"/apis/{GROUP}/v1/clusterroles", definition)
        assert created.status in (201, 409)
        account = f"--serviceaccount={self.namespace.name}:default"
        where.kubectl("create", "rolebinding", self.namespace.name, "--clusterrole", name, account)

    def run(self, *command, check=True):
        words = [*command, "--namespace", self.namespace.name]
        return self.plane.run(*words, check=check, KUBECONFIG=self.kubeconfig)

    def may(self, *action):
        return self.run("kubectl", "auth", "can-i", *action, check=False).returncode == 0

    def status(self):
        return json.loads(self.run(BINARY, "status", "demo", "--output=json").stdout)


@pytest.fixture
def person(namespace, operator, tmp_path):
    return Person(namespace, operator.home, tmp_path)


def test_an_observer_sees_everything_and_changes_nothing(create, namespace, operator, person):
    cluster = create(**sharded(4, shards={"balance": {"by": "Load"}}))
    cluster.form(2)
    cluster.wait_for_event("ScaleUp")

    person.bind("observe", namespace)

    wait_for(lambda: person.may("get", "elasticclusters"))
    seen = person.status()
    assert {it["worker"] for it in seen["shards"]} == {"demo-0", "demo-1"}
    assert "ScaleUp" in {it["reason"] for it in seen["events"]}
    (note,) = seen["notes"]
    assert 'cannot get resource "services/proxy"' in note
    refused = person.run(BINARY, "suspend", "demo", check=False)
    assert (refused.returncode, "cannot patch" in refused.stderr) == (1, True)

    person.bind("observe", operator.home)

    # The API server looks for the Service, which this tier lacks, only once it has let the call in.
    wait_for(lambda: "has no Service" in person.status()["notes"][0])


def test_whoever_operates_can_steer_and_scale_but_not_forge_or_delete(create, namespace, person):
    cluster = create(**sharded(4, replicas=2))
    first, second = cluster.form(2)
    shard = first.shards()[0]

    person.bind("operate", namespace)

    wait_for(lambda: person.may("patch", "elasticclusters"))
    person.run(BINARY, "move", "demo", shard, second.name)
    assert shard in second.shards()
    person.run("kubectl", "scale", "ec/demo", "--replicas=1")
    cluster.wait_until_settled(1)
    assert not person.may("delete", "elasticclusters")
    assert not any(person.may(it, "elasticclusterledgers") for it in ("patch", "update", "create"))


def test_no_role_that_reaches_ledgers_is_aggregated(namespace):
    roles = cluster_roles(namespace)

    def having(word, part):
        return {name for name, role in roles.items() if word in json.dumps(role[part])}

    assert having("aggregate-to", "metadata") == {"view", "edit"}
    assert having("ledgers", "rules") == {"observe", "operate"}
