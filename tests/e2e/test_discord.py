"""The Discord example is rolled out, with a stand-in for the gateway on the cluster's network."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from discord.checks import Bot, Front, failures
from discord.stand_in import (
    BOT,
    NODE,
    Gateway,
    container_of,
    document,
    example,
    gateway_on,
    needs_node,
)
from e2e.support import host
from e2e.support.namespace import Namespace

pytestmark = [needs_node, pytest.mark.alone, pytest.mark.usefixtures("nodes")]
WORKERS, SHARDS = 4, 8


@pytest.fixture
def gateway() -> Iterator[Gateway]:
    """Tests run on the control plane's network, so pods reach them where they reach the API."""
    (endpoint,) = Namespace("default").get("endpointslices/kubernetes")["endpoints"]
    with gateway_on(endpoint["addresses"][0]) as gateway:
        yield gateway


@pytest.fixture
def log(tmp_path: Path) -> Iterator[Path]:
    """One file that all pods append to, so that it outlives them."""
    tmp_path.chmod(0o755)
    log = tmp_path / "log"
    log.touch()
    log.chmod(0o666)
    yield log
    print(*(line for line in log.read_text().splitlines() if " handles " not in line), sep="\n")


def bot_spec(log: Path, version: str) -> dict:
    cluster = example(WORKERS, SHARDS, wrapper=["sh", "-c", f'exec "$@" >>{log} 2>&1', "sh"])
    container = container_of(cluster)
    container |= {"image": "busybox:1.37", "workingDir": str(BOT)}
    container["env"].append({"name": "VERSION", "value": version})
    host.mount(cluster["spec"]["template"]["spec"], Path(NODE).parents[1], BOT, writable=log.parent)
    return cluster["spec"]


def test_a_rollout_costs_no_identify_no_event_and_no_look_up(cluster, gateway, log):
    namespace = cluster.namespace
    namespace.lift_pod_security()
    settings = "".join(f"{name}={value}\n" for name, value in gateway.settings.items())
    namespace.kubectl("create", "secret", "generic", "discord", f"--from-literal=env={settings}")
    cluster.name = document("ElasticCluster")["metadata"]["name"]
    namespace.apply(document("Service"))
    cluster.apply(bot_spec(log, version="1"))
    cluster.wait_for_ready(WORKERS)
    front, router = namespace.url_of("discord-api"), namespace.url_of(cluster.name)
    bot = Bot(gateway, front, router, log.read_text)
    bot.wait_for_cache()
    old_pods, starts = {pod.name for pod in namespace.pods()}, bot.starts()
    guilds = [it["id"] for it in gateway.report()["guilds"]]
    for pod in namespace.pods():
        own = Front(f"http://{pod.address}:8000")
        assert [own.guild(it)[1].get("id") for it in guilds] == guilds

    gateway.do("play")
    with bot.steady_look_ups(bot.front) as answers, bot.steady_look_ups(bot.routed) as routed:
        cluster.apply(bot_spec(log, version="2"))
        cluster.wait_for_ready(WORKERS, seconds=300)
        namespace.kubectl("wait", "--for=delete", "--timeout=120s", "pod", *old_pods)
        bot.wait_for_events()

    assert bot.finish() == ([], [])
    assert (failures(answers), failures(routed)) == ([], [])
    moves, report, status = bot.starts() - starts, gateway.report(), cluster.status()
    assert SHARDS <= moves <= 1.25 * SHARDS
    assert (report["identifies"], report["rewinds"], report["violations"]) == (SHARDS, 0, [])
    assert status["permits"]["used"] == SHARDS
    assert status["failures"]["total"] == 0
    print(f"{moves} moves, {report['emitted']} events, {len(answers)} look-ups")
