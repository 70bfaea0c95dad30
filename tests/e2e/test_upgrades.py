"""The chart is upgraded and uninstalled under a running cluster."""

import shutil

import yaml
from e2e.support import manifests, release
from e2e.support.history import Checkpoint


def test_definitions_upgrade_with_the_chart(cluster, tmp_path):
    chart = shutil.copytree(release.CHART, tmp_path / "chart")
    file = chart / "definitions/elasticclusters.yaml"
    definition = yaml.safe_load(file.read_text())
    spec = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["addedLater"] = {"type": "string"}
    file.write_text(yaml.safe_dump(definition))

    def has_new_field() -> bool:
        return "addedLater" in str(cluster.namespace.get("crd", definition["metadata"]["name"]))

    with release.restored():
        release.upgrade(chart=chart)
        assert has_new_field()
    assert not has_new_field()


def test_a_cluster_and_its_checkpoints_survive_an_uninstall(cluster):
    cluster.start(manifests.shards())
    held = cluster.history().holders()

    with release.restored():
        release.helm("uninstall", release.NAME, "--wait")
        assert release.namespace.get("deployment", release.NAME) == {}
        assert cluster.namespace.get("elasticclusters", cluster.name)
        assert cluster.namespace.get("elasticclusterledgers", cluster.name)
    cluster.scale(1)
    cluster.settle(1)

    moved = [run for run in cluster.history().holders().values() if run.pod != held[run.duty].pod]
    assert [Checkpoint.parse(run.given).number > 0 for run in moved] == [True, True]
    assert cluster.history().violations() == []
