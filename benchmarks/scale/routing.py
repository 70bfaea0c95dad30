"""Requests a second through the agents' router, beside nginx as a reverse proxy."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import processes
from local.harness import Run, call
from local.router import Router
from waiting import wait_for

from benchmarks.scale.bench import Bench
from benchmarks.scale.daemons import listening
from benchmarks.scale.report import Row

KEY, ANSWER = "alice", "hello"
CONNECTIONS = 64

# One process, which logs no request and never closes a connection for its age. Started by root,
# nginx would give its directory to `nobody`. Started by anyone else, it ignores `user`.
NGINX = """
daemon off; master_process off; user root root; pid nginx-{port}.pid;
events {{}}
http {{
  access_log off;
  keepalive_requests 1000000000;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
  {upstream}
  server {{ listen 127.0.0.1:{port}; location / {{ {action} }} }}
}}
"""
BACKEND = f"""
cat >"backend-$PORT.conf" <<END
{NGINX.format(port="$PORT", upstream="", action=f"return 200 {ANSWER};")}
END
note start "port=$PORT"
exec nginx -e stderr -p "$PWD" -c "backend-$PORT.conf"
"""


@dataclass(frozen=True)
class Ports:
    # The process that has the key, its agent, and the cluster's other agent.
    process: int
    holder: int
    other: int


@contextmanager
def two_workers(directory: Path) -> Iterator[Ports]:
    """Under `local` agents share the routing port, so each is called on its port for peers."""
    local = Run(directory, Router().manifest("PerShard", replicas=2, count=2), BACKEND)

    def agents() -> dict[int, int] | None:
        routes = local.get("routes?after=0")[1]["changes"]
        ports = {shard: it.get("peerPort") for it in routes for shard in it["shards"]}
        return ports if len(set(ports.values()) - {None}) == 2 else None

    try:
        local.settled(2)
        shard, ports = local.get(f"route?key={KEY}")[1]["shard"], wait_for(agents)
        process = [it for it in local.notes("start") if int(it.shard) == shard][-1]
        yield Ports(int(process.port), ports[shard], ports[1 - shard])
    finally:
        local.stop()


def proxy(directory: Path, port: int, to: int) -> AbstractContextManager[int]:
    kept = f"keepalive {CONNECTIONS}; keepalive_requests 1000000000;"
    upstream = f"upstream next {{ server 127.0.0.1:{to}; {kept} }}"
    action = 'proxy_pass http://next; proxy_http_version 1.1; proxy_set_header Connection "";'
    config = directory / f"proxy-{port}.conf"
    config.write_text(NGINX.format(port=port, upstream=upstream, action=action))
    return listening(port, directory, "nginx", "-e", "stderr", "-p", directory, "-c", config)


def requests_a_second(port: int, seconds: int) -> float:
    url = f"http://127.0.0.1:{port}/keys/{KEY}/"
    answer = call("GET", url)
    assert answer == (200, ANSWER.encode()), answer
    report = processes.run("wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", url).stdout
    rate = re.search(r"Requests/sec:\s+(\S+)", report)
    assert rate, report
    assert not re.search("Non-2xx|Socket errors", report), report
    return float(rate[1])


def run(bench: Bench) -> Iterator[Row]:
    rounds, seconds = bench.pick(3, 1), bench.pick(5, 1)
    directory = bench.directory("routing")
    near, far = processes.free_port(), processes.free_port()
    with ExitStack() as stack:
        ports = stack.enter_context(two_workers(directory))
        stack.enter_context(proxy(directory, near, to=ports.process))
        stack.enter_context(proxy(directory, far, to=near))
        # In turns, so that a slow minute falls on all of them.
        best = dict.fromkeys((ports.holder, near, ports.other, far), 0.0)
        for port in rounds * list(best):
            best[port] = max(best[port], requests_a_second(port, seconds))

    for how, ours, peer, theirs in (
        ("by the holder's agent", ports.holder, "nginx", near),
        ("by another agent, through the holder's", ports.other, "two chained nginx", far),
    ):
        yield Row(f"Routing {how}", best[ours], "requests/s", (peer, best[theirs]))
