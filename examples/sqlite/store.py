"""One shard of a key-value store, in a SQLite file that follows the shard from pod to pod.

SIGTERM needs no handler: SQLite's journal travels too, and undoes a write that was cut short.
"""

import os
import sqlite3
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import elastic_cluster as ec

LARGEST_VALUE = 1 << 20


class Store:
    def __init__(self, shard: ec.Shard, path: str) -> None:
        self.shard = shard
        # Nothing may change the file during a commit, nor read a write that is not copied yet.
        self.lock = threading.Lock()
        self.database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        # What makes a write last is its copy on the standby, and not this pod's disk.
        self.database.execute("PRAGMA synchronous = OFF")
        self.database.execute("CREATE TABLE IF NOT EXISTS pairs (key TEXT PRIMARY KEY, value BLOB)")

    def get(self, key: str) -> tuple[int, bytes]:
        with self.lock:
            row = self.database.execute("SELECT value FROM pairs WHERE key = ?", [key]).fetchone()
        return (200, row[0]) if row else (404, b"no such key\n")

    def put(self, key: str, value: bytes) -> tuple[int, bytes]:
        """After a 503 the write may last or not, so its sender must repeat it."""
        with self.lock:
            try:
                self.database.execute("REPLACE INTO pairs VALUES (?, ?)", [key, value])
                copied = self.shard.commit(wait=True).copied
            except (sqlite3.Error, ec.AgentError) as error:
                return 503, f"{error}\n".encode()
        return (204, b"") if copied else (503, b"no standby has this write\n")


class Handler(BaseHTTPRequestHandler):
    store: Store

    def do_GET(self) -> None:
        self.answer(*self.store.get(self.headers.get("Elastic-Cluster-Key", "")))

    def do_PUT(self) -> None:
        key, length = self.headers["Elastic-Cluster-Key"], self.headers["Content-Length"]
        if not key or not length or int(length) > LARGEST_VALUE:
            self.answer(400, b"give a key, and a value of at most 1 MiB\n")
        elif len(value := self.rfile.read(int(length))) == int(length):
            self.answer(*self.store.put(key, value))

    def answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        if body:
            self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):  # The caller has gone.
            self.end_headers()
            self.wfile.write(body)

    def log_request(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    # The requests that have waited out a move come at once.
    request_queue_size = 128


if __name__ == "__main__":
    shard = ec.current_shard()
    if not shard:
        raise SystemExit("this runs under the agent: see cluster.yaml")
    Handler.store = Store(shard, f"{os.environ['EC_STATE_DIR']}/store.db")
    Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
