"""Each route of the agent's local API, on one worker that holds every shard."""

import base64

import pytest
from local.application import SCRIPT, Application
from local.harness import Run, call, manifest, per_shard
from waiting import wait_for


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Shared, so each test keeps to a shard of its own."""
    run = Run(tmp_path_factory.mktemp("api"), manifest(shards={"count": 6}), SCRIPT)
    yield run
    run.close()


@pytest.fixture(scope="module")
def app(run):
    app = Application(run.wait_for_notes("start")[0])
    app.wait_for_grant(5)
    return app


def test_the_assignment_shows_the_workers_place_and_each_grants_remaining_time(app):
    assignment = app.assignment()

    place = {"worker": "demo-0", "state": "Active", "epoch": 1, "worldSize": 1, "rank": 0}
    assert {name: assignment[name] for name in place} == place
    assert (assignment["position"], assignment["shardCount"]) == (1, 6)
    assert assignment["coordinator"]["term"] == app.grants()[None]["token"]
    assert [grant.get("shard") for grant in assignment["grants"]] == [None, *range(6)]
    assert all(0 < grant["remainingMilliseconds"] <= 9000 for grant in assignment["grants"])


def test_a_follower_gets_a_new_version_when_a_grant_changes(app):
    before = app.assignment()["version"]

    app.call("POST", "shards/0/confirm")

    wait_for(lambda: app.call("GET", f"assignment?after={before}")[1]["version"] > before)
    assert app.grants()[0]["confirmed"]


def test_a_shard_is_active_from_its_confirmation_to_its_release(run, app):
    def is_active():
        return run.get("route?key=a")[1]["holder"]["active"]

    assert run.get("route?key=a")[1]["shard"] == 4
    assert not is_active()

    status, grant = app.call("POST", f"shards/4/confirm?token={app.grants()[4]['token']}")
    assert (status, grant["shard"], grant["confirmed"], grant["revoked"]) == (200, 4, True, False)
    wait_for(is_active)

    assert app.call("POST", "shards/4/release") == (204, b"")
    wait_for(lambda: not is_active())


def test_a_checkpoint_is_stored_before_it_is_acknowledged(run, app):
    assert app.refusal("GET", "shards/1/checkpoint") == (404, "not-found")

    for method, data in [("PUT", b"\x00\xff"), ("POST", b"x" * 4096)]:
        assert app.call(method, "shards/1/checkpoint", data) == (204, b"")
        assert base64.b64decode(run.get("shards/1/checkpoint")[1]["checkpoint"]) == data

    assert app.refusal("PUT", "shards/1/checkpoint", b"y" * 4097) == (413, "too-large")
    assert app.call("GET", "shards/1/checkpoint") == (200, b"x" * 4096)


@pytest.mark.parametrize("size", [4097, 65_537])
def test_a_release_counts_even_when_its_checkpoint_is_refused(app, size):
    app.call("POST", "shards/2/confirm")

    status, problem = app.call("POST", "shards/2/release", b"x" * size)

    assert (status, problem["code"]) == (413, "too-large")
    assert problem["detail"].startswith("released, but")
    assert not app.grants()[2]["confirmed"]


def test_the_checkpoint_of_a_release_that_nobody_asked_for_is_stored_at_once(run, app):
    app.call("POST", "shards/0/confirm")

    assert app.call("POST", "shards/0/release", b"paused") == (204, b"")

    assert base64.b64decode(run.get("shards/0/checkpoint")[1]["checkpoint"]) == b"paused"


def test_a_release_under_another_token_leaves_the_grant_alone(app):
    app.call("POST", "shards/3/confirm")

    assert app.call("POST", "shards/3/release?token=1") == (204, b"")
    assert app.grants()[3]["confirmed"]


def test_the_global_state_keeps_every_digit_and_has_a_limit(run, app):
    assert app.refusal("GET", "state") == (404, "not-found")

    assert app.call("PUT", "state", b'{"step": 123456789012345678901234567890}') == (204, b"")
    assert app.refusal("POST", "state", b'"%s"' % (b"x" * 16_383)) == (413, "too-large")

    _, stored = run.get("state")
    assert stored["value"] == {"step": 123456789012345678901234567890}
    assert (stored["term"], stored["activeWorkers"]) == (app.grants()[None]["token"], 1)
    wait_for(lambda: app.call("GET", "state") == (200, stored))


def test_metrics_reach_the_operator(run, app):
    assert app.call("POST", "metrics", b'{"lag": 1.5}') == (204, b"")

    wait_for(lambda: run.get("workers/demo-0")[1]["metrics"] == {"lag": 1.5})


@pytest.mark.parametrize(
    ("method", "path", "body", "refusal"),
    [
        ("POST", "shards/6/confirm", None, (409, "stale-token")),
        ("POST", "shards/5/confirm?token=1", None, (409, "stale-token")),
        ("POST", "coordinator/confirm?token=1", None, (409, "stale-token")),
        ("PUT", "shards/5/checkpoint?token=1", b"x", (409, "stale-token")),
        ("PUT", "state?token=1", b"1", (409, "stale-token")),
        ("POST", "shards/five/confirm", None, (400, "malformed")),
        ("GET", "assignment?after=soon", None, (400, "malformed")),
        ("PUT", "state", b"{", (400, "malformed")),
        ("POST", "metrics", b'{"lag": "long"}', (400, "malformed")),
        ("POST", "metrics", b'{"%s": 1}' % (b"n" * 65), (413, "too-large")),
        ("GET", "shards/5/confirm", None, (405, "method-not-allowed")),
        ("GET", "nothing", None, (404, "not-found")),
    ],
)
def test_a_wrong_request_gets_a_problem_and_changes_nothing(app, method, path, body, refusal):
    assert app.refusal(method, path, body) == refusal
    assert not app.grants()[5]["confirmed"]
    assert "checkpoint" not in app.grants()[5]


@pytest.mark.parametrize("secret", ["", "/" + "0" * 32])
def test_nothing_is_served_without_the_secret(app, secret):
    status, problem = call("GET", f"{app.url.rsplit('/', 1)[0]}{secret}/assignment")

    assert (status, problem["code"]) == (404, "not-found")


def test_a_per_shard_process_may_store_checkpoints_but_not_release_its_shard(start):
    app = Application(start(per_shard(), SCRIPT).wait_for_notes("start")[0])

    assert app.call("PUT", "shards/0/checkpoint", b"x") == (204, b"")
    assert app.refusal("POST", "shards/0/release") == (403, "forbidden")
    assert app.refusal("POST", "coordinator/confirm") == (403, "forbidden")
