"""What the API server makes of an ElasticCluster by itself, and that `local` agrees."""

import json

import pytest
from api.support.namespace import Namespace
from api.support.verdicts import (
    CHECK,
    CLAIM,
    CLAIMS,
    NAMES,
    RIGHT,
    ROUTED,
    WRONG,
    named,
    with_claims,
)
from harness.manifests import CONTAINER, TEMPLATE, claim, manifest, merge, selecting, sharded
from harness.processes import BINARY, ROOT, run
from waiting import wait_for

DEFINITION = "elasticclusters.elasticcluster.dev"


def root_schema(control_plane):
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    definition = control_plane.call("GET", f"{definitions}/{DEFINITION}").ok()
    return definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


@pytest.fixture(scope="module")
def submit(control_plane):
    """Asks for the API server's verdict as kubectl does, and stores nothing."""
    namespace = Namespace(control_plane)
    return lambda it: namespace.call(
        "POST", "elasticclusters?dryRun=All&fieldValidation=Strict", it
    )


@pytest.fixture
def check_locally(tmp_path):
    def check(document):
        (tmp_path / "manifest.json").write_text(json.dumps(document))
        return run(BINARY, "local", "--check", tmp_path / "manifest.json", check=False)

    return check


@pytest.fixture
def stored(namespace):
    yield lambda document: namespace.create("elasticclusters", document)
    namespace.delete("elasticclusters")


@pytest.mark.parametrize(("field", "document"), WRONG.values(), ids=WRONG)
def test_a_wrong_manifest_is_refused_with_the_name_of_the_field_here_and_locally(
    submit, check_locally, field, document
):
    reply, local = submit(document), check_locally(document)

    assert reply.status in (400, 422)
    assert field in reply.body["message"]
    assert local.returncode == 1
    assert field in local.stderr


@pytest.mark.parametrize("name", ["Acme", "a_b", "a.b", "-a", "a-", "größe", "2024", "acme"])
def test_a_bad_or_repeated_name_is_quoted_here_and_locally(submit, check_locally, name):
    document = named("acme", "globex", name)

    reply, local = submit(document), check_locally(document)

    assert (reply.status, local.returncode) == (422, 1)
    for message in (reply.body["message"], local.stderr):
        assert NAMES in message
        assert name in message
        assert "globex" not in message


@pytest.mark.parametrize("document", RIGHT.values(), ids=RIGHT)
def test_a_right_manifest_gets_the_same_defaults_here_and_locally(submit, check_locally, document):
    spec, local = submit(document).ok()["spec"], check_locally(document)

    assert local.returncode == 0, local.stderr
    local_spec = json.loads(local.stdout)["spec"]
    # `local` prints a quantity as text, however it was written.
    assert merge({}, local_spec | {"template": None}) == merge({}, spec | {"template": None})


def test_defaults_are_filled_in(submit):
    assert submit(manifest(shards={"count": 4})).ok()["spec"] == {
        "maxWorkers": 2,
        "template": TEMPLATE,
        "suspend": False,
        "process": {"mode": "PerWorker", "stopGraceSeconds": 30, "failureGraceSeconds": 1},
        "stability": {"windowSeconds": 10, "maxWaitSeconds": 60, "replacementWaitSeconds": 0},
        "tolerance": {
            "heartbeatTimeoutSeconds": 10,
            "maxConsecutiveFailures": 5,
            "failurePercentage": 100,
            "resetAfterSeconds": 60,
            "startTimeoutSeconds": 1_800,
        },
        "succession": {},
        "shards": {
            "count": 4,
            "key": "Hash",
            "checkpointIntervalSeconds": 5,
            "balance": {
                "by": "Count",
                "cpuThresholdPercent": 80,
                "latencyThresholdMilliseconds": 150,
                "maxConcurrentMoves": 8,
                "cooldownSeconds": 60,
                "moveTimeoutSeconds": 60,
            },
        },
    }


def test_a_rollout_and_a_check_have_defaults_of_their_own(submit):
    spec = submit(manifest(rollout={}, process={"check": CHECK})).ok()["spec"]

    assert spec["rollout"] == {"minReadySeconds": 2}
    assert spec["process"]["check"] == CHECK | {"timeoutSeconds": 120}


@pytest.mark.parametrize(
    ("field", "document"),
    [
        ("spec.serviceName", manifest(serviceName="n" * 63)),
        ("spec.serviceName", manifest(serviceName="demo")),
        (f"spec.{CLAIMS}", with_claims(*map(claim, "abcdefghijklmnop"))),
        (f"spec.{CLAIMS}", with_claims(CLAIM, rollout={})),
        (f"spec.{CLAIMS}", with_claims(CLAIM, spares=0, rollout={"maxSurge": 0})),
    ],
)
def test_what_needs_kubernetes_is_accepted_here_and_refused_locally_by_name(
    submit, check_locally, field, document
):
    submit(document).ok()

    assert f"{field}: `local` has no" in check_locally(document).stderr


@pytest.mark.parametrize("fault", ["no command", "chosen container with no command"])
def test_a_refusal_for_lack_of_a_command_says_how_to_find_the_images_own(submit, fault):
    message = submit(WRONG[fault][1]).body["message"]

    assert "docker image inspect --format '{{json .Config.Entrypoint}}" in message


def test_a_name_that_no_service_can_have_keeps_the_routing_that_it_had_and_gets_no_new(
    control_plane, namespace, stored
):
    def replace_rules(rules):
        path = "/spec/versions/0/schema/openAPIV3Schema/x-kubernetes-validations"
        patch = json.dumps([{"op": "replace", "path": path, "value": rules}])
        control_plane.kubectl("patch", "crd", DEFINITION, "--type=json", f"--patch={patch}")

    def is_accepted():
        routed = manifest("2r", shards=ROUTED)
        return namespace.call("POST", "elasticclusters?dryRun=All", routed).status == 201

    rules = root_schema(control_plane)["x-kubernetes-validations"]
    replace_rules([])
    try:
        wait_for(is_accepted)
        stored(manifest("1r", shards=ROUTED))
    finally:
        replace_rules(rules)
        wait_for(lambda: not is_accepted())

    namespace.patch("elasticclusters/1r", {"spec": {"maxWorkers": 3}})
    namespace.patch("elasticclusters/1r/status", {"status": {"observedGeneration": 2}})
    namespace.patch("elasticclusters/1r", {"spec": {"shards": {"routing": None}}})
    again = namespace.try_patch("elasticclusters/1r", {"spec": {"shards": ROUTED}})
    assert "must begin with a letter" in again.body["message"]


def test_the_examples_are_accepted(namespace):
    examples = sorted([*ROOT.glob("examples/*.yaml"), *ROOT.glob("examples/*/*.yaml")])
    files = [f"--filename={example}" for example in examples]

    applied = namespace.kubectl("apply", "--dry-run=server", *files).stdout

    assert applied.count("elasticcluster.elasticcluster.dev/") == len(examples) > 0


@pytest.mark.parametrize(
    ("field", "before", "edit"),
    [
        ("spec.process.mode", sharded(2), {"process": {"mode": "PerWorker"}}),
        ("spec.shards.key", sharded(2), {"shards": {"key": "Modulo"}}),
        ("spec.shards.completion", sharded(2), {"shards": {"completion": "OnSuccess"}}),
        (
            "spec.shards.completion",
            sharded(2, shards={"completion": "OnSuccess"}),
            {"shards": {"completion": None}},
        ),
        ("names", sharded(2), {"shards": {"count": None, "names": ["acme"]}}),
        ("names", {"shards": {"names": ["acme"]}}, {"shards": {"count": 1, "names": None}}),
        ("spec.selector", {"selector": selecting()}, {"selector": selecting("other")}),
        ("spec.template", {}, {"template": None, "selector": selecting()}),
        ("spec.template", {"selector": selecting()}, {"template": TEMPLATE, "selector": None}),
    ],
)
def test_an_immutable_field_cannot_be_edited(namespace, stored, field, before, edit):
    stored(manifest(**before))

    reply = namespace.try_patch("elasticclusters/demo", {"spec": edit})

    assert reply.status == 422
    assert field in reply.body["message"]
    assert "immutable" in reply.body["message"]


@pytest.mark.parametrize(
    ("before", "edit", "advice"),
    [
        ({}, {"count": 5}, "needs shards.resharding"),
        ({}, {"count": 6, "resharding": "Split"}, "a multiple"),
        ({"resharding": "Reset"}, {"count": 5}, "only in the edit that sets it"),
        ({}, None, "set shards.resharding to Keep first"),
    ],
    ids=["no meaning", "an uneven split", "a reset left standing", "no shards"],
)
def test_a_count_that_could_lose_checkpoints_unasked_is_refused(
    namespace, stored, before, edit, advice
):
    stored(manifest(shards={"count": 4} | before))

    reply = namespace.try_patch("elasticclusters/demo", {"spec": {"shards": edit}})

    assert reply.status == 422
    assert advice in reply.body["message"]


def test_sizes_shards_and_the_template_can_be_edited(namespace, stored):
    stored(manifest(**sharded(2)))
    template = {"spec": {"containers": [CONTAINER | {"image": "newer"}]}}
    shards = {"count": 7, "resharding": "Keep"}
    edit = {"minWorkers": 3, "maxWorkers": 9, "shards": shards, "template": template}

    assert namespace.patch("elasticclusters/demo", {"spec": edit})["metadata"]["generation"] == 2


def test_a_selector_cluster_cannot_be_scaled(namespace, stored):
    stored(manifest(selector=selecting()))

    scaled = namespace.kubectl("scale", "ec/demo", "--replicas=2", check=False)

    assert "replicas needs a template" in scaled.stderr


def test_kubectl_explain_describes_a_field(control_plane):
    field = "ec.spec.tolerance.heartbeatTimeoutSeconds"

    # Discovery and the OpenAPI document follow a new definition after a moment.
    explained = wait_for(lambda: control_plane.kubectl("explain", field, check=False).stdout)

    assert "<integer>" in explained
    assert "lease" in explained


def test_every_field_of_our_own_has_a_description(control_plane):
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            if name not in ("template", CLAIMS, "selector", "conditions", "metadata"):
                yield from undescribed(field, f"{path}.{name}")

    assert list(undescribed(root_schema(control_plane), "")) == []


def test_the_definitions_can_be_applied_again(control_plane):
    applied = control_plane.kubectl("apply", "-f", ROOT / "crds").stdout

    assert len(applied.splitlines()) == 2
