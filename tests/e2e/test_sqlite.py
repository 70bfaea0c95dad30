"""The SQLite example, whose state passes between nodes."""

import pytest
from e2e.support import host
from harness.processes import ROOT
from waiting import poll
from writers import Writers, example

pytestmark = pytest.mark.alone


def test_every_acknowledged_write_outlasts_an_eviction_and_a_kill(cluster, nodes, python):
    namespace, (manifest, container) = cluster.namespace, example()
    container["image"], container["command"][0] = "busybox:1.37", str(python)
    host.mount(manifest["spec"]["template"]["spec"], python.parents[1], ROOT)
    cluster.apply(manifest["spec"])
    cluster.wait_for_ready(3)
    writers = Writers(namespace.url_of(cluster.name))

    with writers.running():
        writers.wait_for_more()
        evicted = namespace.running_pods()[0].name
        poll("the budget to allow it", lambda: namespace.try_evict(evicted).status != 429)
        poll("the pod to go", lambda: evicted not in [it.name for it in namespace.pods()])
        cluster.wait_for_ready(3)
        writers.wait_for_more()

        nodes.kill(namespace.running_pods()[0])
        cluster.wait_for_status("the failure", lambda it: it["failures"]["total"] == 1)
        cluster.wait_for_ready(3)
        writers.wait_for_more()

    assert writers.lost() == {}
