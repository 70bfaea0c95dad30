"""What a template's pods are given so that they fit a real cluster's policies and add-ons."""

import pytest
from harness.manifests import CONTAINER, sharded
from waiting import wait_for

GPU = {"nvidia.com/gpu": "1"}
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def with_work(**fields):
    return {"spec": {"containers": [CONTAINER | fields]}}


def variables(container):
    return {it["name"]: it["value"] for it in container["env"]}


def test_a_limit_range_that_admits_the_work_container_admits_the_pod(create, namespace):
    least = {"cpu": "500m", "memory": "256Mi"}
    limits = [{"type": "Container", "min": least, "maxLimitRequestRatio": {"cpu": "2"}}]
    namespace.create("limitranges", {"metadata": {"name": "floor"}, "spec": {"limits": limits}})
    small = with_work(resources={"limits": {"cpu": "10m"}}) | {"metadata": {"name": "small"}}
    wait_for(lambda: namespace.call("POST", "pods?dryRun=All", small).status == 403)
    resources = {"requests": {"cpu": 0.5, "memory": "1Gi"}, "limits": {"cpu": 1}}

    spec = create(template=with_work(resources=resources)).pod(0).get()["spec"]

    assert spec["containers"][0]["resources"]["requests"]["cpu"] == "500m"
    assert spec["initContainers"][0]["resources"] == spec["containers"][0]["resources"]


@pytest.mark.parametrize(("device", "cpu"), [(GPU, "3999m"), ({}, "4")], ids=["GPU", "no GPU"])
def test_the_installer_keeps_the_qos_class_and_takes_no_gpu_nor_whole_cpus_beside_one(
    create, device, cpu
):
    resources = {"limits": {"cpu": "4", "memory": "8Gi"} | device}

    pod = create(template=with_work(resources=resources)).pod(0).get()

    assert pod["spec"]["initContainers"][0]["resources"]["limits"] == {"cpu": cpu, "memory": "8Gi"}
    assert pod["status"]["qosClass"] == "Guaranteed"


def test_the_installer_leaves_the_user_and_the_seccomp_profile_to_the_platform(create):
    context = create().pod(0).get()["spec"]["initContainers"][0]["securityContext"]

    assert context["runAsNonRoot"]
    assert not context.keys() & {"runAsUser", "seccompProfile"}


def test_on_the_nodes_network_a_pod_has_the_clusters_dns_and_ports_of_its_own(create):
    template = {"spec": {"hostNetwork": True}}
    routed = sharded(1, template=template, shards={"routing": {"port": 8080}})

    spec = create(**routed).pod(0).get()["spec"]

    assert spec["dnsPolicy"] == "ClusterFirstWithHostNet"
    assert [it["hostPort"] for it in spec["containers"][0]["ports"]] == [8080]

    def first_ports(name):
        job = create(name, template=template, process={"mode": "PerRank"})
        works = (job.pod(index).get()["spec"]["containers"][0] for index in range(2))
        return frozenset(variables(work)["EC_FIRST_MASTER_PORT"] for work in works)

    # Two jobs get the same ports once in 190 times.
    ports = {first_ports(f"job-{letter}") for letter in "abcd"}
    assert len(ports) > 1
    assert {len(it) for it in ports} == {1}


def test_what_the_template_chooses_for_itself_is_kept(create):
    template = with_work(env=[{"name": "EC_FIRST_MASTER_PORT", "value": "23456"}])
    template["spec"] |= {"hostNetwork": True, "dnsPolicy": "Default", "nodeSelector": {"a": "b"}}
    template["metadata"] = {"annotations": {SAFE_TO_EVICT: "false"}}

    pod = create(template=template).pod(0).get()

    assert pod["spec"]["dnsPolicy"] == "Default"
    assert pod["spec"]["nodeSelector"] == {"a": "b", "kubernetes.io/os": "linux"}
    assert variables(pod["spec"]["containers"][0])["EC_FIRST_MASTER_PORT"] == "23456"
    assert pod["metadata"]["annotations"][SAFE_TO_EVICT] == "false"


@pytest.mark.parametrize(
    ("mode", "volume", "mark"),
    [
        ("PerWorker", {"emptyDir": {"medium": "Memory"}}, "true"),
        ("PerWorker", {"emptyDir": {}}, None),
        ("PerWorker", {"hostPath": {"path": "/data"}}, None),
        ("PerRank", {"emptyDir": {"medium": "Memory"}}, None),
    ],
)
def test_a_pod_is_safe_to_evict_unless_it_is_a_rank_or_keeps_data_on_its_node(
    create, mode, volume, mark
):
    cluster = create(
        process={"mode": mode}, template={"spec": {"volumes": [volume | {"name": "v"}]}}
    )

    assert cluster.pod(0).get()["metadata"]["annotations"].get(SAFE_TO_EVICT) == mark


def test_the_check_is_passed_on_so_that_the_kubelet_expands_nothing_in_it(create):
    check = {"command": ["sh", "-c", "echo $(date) $$"], "timeoutSeconds": 9}

    found = variables(create(process={"check": check}).pod(0).get()["spec"]["containers"][0])

    assert found["EC_CHECK"] == '["sh","-c","echo $$(date) $$$$"]'
    assert found["EC_CHECK_TIMEOUT_SECONDS"] == "9"


def test_process_state_is_a_volume_of_that_size_and_medium(create):
    process = {"mode": "PerRank", "state": {"maxSize": "1536Mi", "medium": "Memory"}}

    spec = create(process=process).pod(0).get()["spec"]

    work = spec["containers"][0]
    path = variables(work)["EC_STATE_VOLUME"]
    (mount,) = (it for it in work["volumeMounts"] if it["mountPath"] == path)
    (volume,) = (it for it in spec["volumes"] if it["name"] == mount["name"])
    assert volume["emptyDir"] == {"medium": "Memory", "sizeLimit": "1536Mi"}
    assert variables(work)["EC_STATE_MAX_SIZE"] == "1536Mi"
