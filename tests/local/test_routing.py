"""What the router passes on and what it refuses, while no shard moves."""

import base64
import hashlib
import json
from contextlib import closing
from urllib.parse import quote, unquote

import pytest
from local.application import Application
from local.clients import by_hops, via
from local.harness import Run
from local.router import KEY_HEADER, SERVE, Router, serving
from waiting import wait_for

__all__ = ["via"]

COUNT = 4
MIB = 1 << 20
MALFORMED, NOT_FOUND = (400, "malformed"), (404, "not-found")
VERSIONS = ["--http1.1", "--http2-prior-knowledge"]


@pytest.fixture(scope="module")
def router():
    return Router()


@pytest.fixture(scope="module")
def run(router, tmp_path_factory):
    cluster = router.manifest(
        "PerShard", replicas=2, routing={"keyHeader": KEY_HEADER}, count=COUNT
    )
    with closing(Run(tmp_path_factory.mktemp("routing"), cluster, SERVE)) as run:
        run.settled(workers=2)
        yield run


def shard_of(key):
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "big") % COUNT


def test_a_request_for_a_shard_reaches_that_shards_own_process(run, router):
    starts = run.notes("start")

    for note in starts:
        answer = router.call(f"/shards/{note.shard}/")
        assert (answer.ok()["worker"], answer.ok()["process"]) == (note.worker, note.shard)
        assert answer.received("elastic-cluster-shard") == [note.shard]
    assert len({note.port for note in starts}) == COUNT
    assert {note.router for note in starts} == {f"http://127.0.0.1:{router.port}"}


@pytest.mark.parametrize("key", ["a", "größe", "a/b", "a b+c", "100%", "%2F", "?#&", "..", "\0\n"])
def test_any_text_is_a_key_and_goes_where_the_look_up_says(run, router, key):
    shard, encoded = shard_of(key), quote(key, safe="")

    answer = router.call(f"/keys/{encoded}/rest")

    route = run.get(f"route?key={encoded}")[1]
    assert (route["shard"], route["holder"]["worker"]) == (shard, answer.ok()["worker"])
    assert (answer.ok()["process"], answer.ok()["path"]) == (str(shard), "/rest")
    assert answer.received("elastic-cluster-key") == [encoded]


@pytest.mark.parametrize(
    ("mapping", "key", "shard"),
    [("Modulo", 2**64 - 1, 3), ("Snowflake", 175928847299117063, 8)],
)
def test_a_numeric_mapping_routes_numbers_and_refuses_other_keys(start, mapping, key, shard):
    router = Router()
    run = start(router.manifest("PerWorker", count=12, key=mapping), SERVE)
    app = Application(run.wait_for_notes("start")[0])
    app.wait_for_grant(shard)
    app.call("POST", f"shards/{shard}/confirm")

    assert router.call(f"/keys/{key}/").received("elastic-cluster-shard") == [str(shard)]
    for wrong in ("a", "-1", "1.5", 2**64):
        assert router.call(f"/keys/{wrong}/").refusal == MALFORMED


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE"])
def test_the_method_path_query_and_body_arrive_unchanged(run, router, method):
    path = "/a%2Fb//c/../d/?x=1&x=%20+&empty"

    for shard in range(COUNT):
        echo = router.call(f"/shards/{shard}{path}", method, b"12345").ok()
        assert (echo["method"], echo["path"], echo["bytes"]) == (method, path, 5)


def test_a_path_that_ends_at_the_key_is_the_root(run, router):
    assert router.call("/keys/a?x=1").ok()["path"] == "/?x=1"


def test_the_answer_to_head_keeps_the_length_of_the_body_that_it_leaves_out(run, router):
    for shard in range(COUNT):
        answer = router.call(f"/shards/{shard}/bytes?count=7", "HEAD")
        assert (answer.status, answer.headers["Content-Length"], answer.body) == (200, "7", b"")


def test_headers_pass_both_ways_except_those_of_one_hop_and_the_routers_own(run, router):
    passed = {"authorization": "Bearer mine", "x-trace": "7", "content-type": "text/csv"}
    dropped = {"x-hop": "private", "keep-alive": "timeout=5", "proxy-authorization": "Basic AA=="}
    forged = {"elastic-cluster-shard": "99", "elastic-cluster-key": "other"}
    headers = passed | dropped | forged | {"connection": "X-Hop"}

    for shard in range(COUNT):
        answer = router.call(f"/shards/{shard}/", "POST", iter([b"chun", b"ked"]), headers)

        received = dict(answer.ok()["headers"])
        assert received.items() >= passed.items()
        assert not received.keys() & {*dropped, "transfer-encoding", "elastic-cluster-key"}
        assert answer.received("elastic-cluster-shard") == [str(shard)]
        assert answer.ok()["bytes"] == len("chunked")
        assert answer.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
        assert "X-Next-Hop" not in answer.headers
        assert router.call(f"/shards/{shard}/").received("authorization") == []


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("path", ["/", "/a%2Fb//c?x=%20", "/keys/other/", "/shards/9/", "/all/"])
def test_a_key_in_the_header_chooses_the_shard_and_leaves_the_path_alone(via, path, version):
    key = next(it for n in range(99) if shard_of(it := f"größe {n}") == 0)

    echo = via.echo(path, version, "-H", f"{KEY_HEADER.upper()}: {key}")

    assert (echo["process"], echo["path"]) == ("0", path)
    assert unquote(dict(echo["headers"])["elastic-cluster-key"]) == key
    assert KEY_HEADER.lower() in dict(echo["headers"])


def test_a_key_header_that_is_missing_or_not_text_is_refused(run, router):
    missing = router.call("/orders")

    assert missing.refusal == NOT_FOUND
    assert KEY_HEADER.encode() in missing.body
    assert router.call("/orders", headers={KEY_HEADER: b"\xff"}).refusal == MALFORMED


# With --http2, curl offers an upgrade, which is not the process's to accept.
@pytest.mark.parametrize("version", [*VERSIONS, "--http2"])
def test_a_process_gets_the_callers_host(via, version):
    headers = ["-H", "Host: shop.example", "-H", "Elastic-Cluster-Host: forged.example"]

    received = via.echo("/shards/0/", version, *headers)["headers"]

    assert [it for it in received if it[0].endswith("host")] == [["host", "shop.example"]]
    assert not dict(received).keys() & {"upgrade", "http2-settings"}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("earlier", [[], ["192.0.2.1", "192.0.2.2"]])
def test_the_callers_address_is_added_to_those_it_was_forwarded_for(via, earlier, version):
    headers = [word for it in earlier for word in ("-H", f"X-Forwarded-For: {it}")]

    # From an address that no agent has.
    received = via.echo("/shards/0/", version, "--interface", "127.0.0.7", *headers)["headers"]

    lists = [value for name, value in received if name == "x-forwarded-for"]
    assert lists == [", ".join([*earlier, "127.0.0.7"])]


def test_a_new_protocol_and_key_header_take_effect_without_a_restart(start):
    router = Router()
    cluster = router.manifest("PerShard", replicas=2, count=2, key="Modulo")
    run = start(cluster, serving("h2c_server.py"))
    run.settled(workers=2)
    assert router.call("/shards/0/").refusal == (502, "outcome-unknown")

    shards = cluster["spec"]["shards"]
    shards["routing"] |= {"keyHeader": KEY_HEADER, "protocol": "H2C"}
    run.edit(shards=shards)

    for agent in by_hops(run, 0).values():
        wait_for(lambda agent=agent: agent.call("/", headers={KEY_HEADER: "0"}).status == 200)
        for version in VERSIONS:
            headers = ["-H", "Host: shop.example", "-H", f"{KEY_HEADER}: 0"]
            received = agent.echo("/a?b", version, *headers)
            assert (received[":authority"], received[":path"]) == ("shop.example", "/a?b")
    assert len(run.notes("start")) == 2


@pytest.mark.parametrize("code", [302, 404, 503])
def test_a_processs_own_status_is_passed_on_and_not_acted_on(run, router, code):
    for shard in range(COUNT):
        answer = router.call(f"/shards/{shard}/status?code={code}&note=status-{code}")
        assert (answer.status, answer.headers["Location"]) == (code, "/elsewhere")
        assert "Elastic-Cluster-Problem" not in answer.headers
    assert len(run.notes(f"status-{code}")) == COUNT


@pytest.mark.parametrize(
    ("path", "refusal"),
    [
        ("/", NOT_FOUND),
        ("/assignment", NOT_FOUND),
        (f"/shards/{COUNT}/", NOT_FOUND),
        ("/shards/one/", MALFORMED),
        ("/shards/-1/", MALFORMED),
        ("/keys/%FF/", MALFORMED),
    ],
)
def test_a_path_that_names_no_shard_is_refused(run, router, path, refusal):
    assert router.call(path).refusal == refusal


def test_bodies_to_and_from_all_shards_pass_up_to_their_limits_and_no_further(run, router):
    results = router.call("/all/", "POST", bytes(MIB)).ok()["results"]
    assert [json.loads(it["body"])["bytes"] for it in results] == [MIB] * COUNT
    refused = router.call("/all/?note=oversized", "POST", bytes(MIB + 1))
    assert refused.refusal == (413, "too-large")
    assert run.notes("oversized") == []

    share = 8 * MIB // COUNT
    whole = router.call(f"/all/bytes?count={share}&shard=0").ok()["results"][0]
    assert len(base64.b64decode(whole["bodyBase64"])) == share
    cut = router.call(f"/all/bytes?count={share + 1}&shard=0").ok()["results"][0]
    assert cut["error"]["code"] == "outcome-unknown"


def test_a_request_to_all_is_answered_once_by_each_shard_in_order(run, router):
    results = router.call("/all/status?code=404&shard=2&note=all", "PUT", b"abc").ok()["results"]

    assert [(it["shard"], it["status"]) for it in results] == [*enumerate([200, 200, 404, 200])]
    echoes = [json.loads(it["body"]) for it in results]
    assert [(it["process"], it["bytes"]) for it in echoes] == [(str(n), 3) for n in range(COUNT)]
    assert len(run.notes("all")) == COUNT
    binary = router.call("/all/bytes?count=2&shard=1").ok()["results"][1]
    assert base64.b64decode(binary["bodyBase64"]) == b"\xff\xff"


def test_a_request_to_all_of_too_many_shards_is_refused(start):
    router = Router()
    run = start(router.manifest("PerWorker", count=1025), SERVE)
    wait_for(Application(run.wait_for_notes("start")[0]).grants)

    assert router.call("/all/").refusal == (413, "too-large")
