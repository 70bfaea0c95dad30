"""The commands that need real kubelets."""

import os
import re

from commands import Shell
from e2e.support import manifests
from waiting import wait_for

WORK = """echo "from=$(cat "$EC_CHECKPOINT_FILE") in $HOSTNAME"
trap 'echo "bye in $HOSTNAME"; printf saved >"$EC_CHECKPOINT_FILE"; exit' TERM
while :; do sleep 1 & wait; done
"""


def said(output):
    return re.findall(r"\| \[shard \d\] (.*)", output)


def test_a_shards_log_follows_it_out_of_a_deleted_pod_and_through_a_new_checkpoint(
    cluster, tmp_path
):
    spec = manifests.shards(replicas=2, count=2)
    spec["template"]["spec"]["containers"] = [manifests.container("work", WORK)]
    cluster.apply(spec)
    cluster.wait_for_ready(2)
    ec = Shell(tmp_path, ("-n", cluster.namespace.name), dict(os.environ))
    first = ec.json("shards demo")[0]["pod"]

    with ec.background("logs demo --shard 0 -f") as following:
        following.wait_for(f"from= in {first}")
        cluster.namespace.delete_pods(first)
        second = following.wait_for(r"from=saved in (\S+)")[1]
        cluster.wait_for_ready(2)
        ec("checkpoint set demo 0", b"given")
        last = following.wait_for(r"from=given in (\S+)")[1]

    followed = said(following.log.read_text())
    assert {f"bye in {first}", f"bye in {second}"} <= set(followed)
    assert followed.count(f"from= in {first}") == 1
    assert "[shard 1]" not in following.log.read_text()
    wait_for(lambda: f"from=given in {last}" in said(ec("logs demo --shard 0")))
