"""The process behind the router in tests. It says what it was asked, and misbehaves on request.

`?shard=N` confines the misbehaviour to that shard.
"""

import hashlib
import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

WORKER = os.environ["EC_WORKER"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def note(self, event):
        shard = self.headers["Elastic-Cluster-Shard"]
        with Path("journal").open("a") as journal:
            journal.write(f"{event} shard={shard} worker={WORKER}\n")

    def read_exactly(self, left):
        while left:
            if not (piece := self.rfile.read(min(left, 1 << 16))):
                raise EOFError
            left -= len(piece)
            yield piece

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            yield from self.read_exactly(int(self.headers.get("Content-Length", 0)))
            return
        while line := self.rfile.readline():
            yield from self.read_exactly(length := int(line, 16))
            self.rfile.readline()
            if not length:
                return
        raise EOFError

    def handle_any(self):
        url, shard = urlsplit(self.path), self.headers["Elastic-Cluster-Shard"]
        query = dict(parse_qsl(url.query))
        if "note" in query:
            self.note(query["note"])
        length, digest = 0, hashlib.sha256()
        try:
            for piece in self.read_body():
                length += len(piece)
                digest.update(piece)
        except EOFError:
            self.close_connection = True
            self.note(f"{query.get('note')}-broken")
            return
        status, headers = 200, [(name.lower(), value) for name, value in self.headers.items()]
        echo = {"method": self.command, "path": self.path, "headers": headers}
        echo |= {"bytes": length, "sha256": digest.hexdigest()}
        echo |= {"worker": WORKER, "process": os.environ.get("EC_SHARD")}
        answer = json.dumps(echo).encode()
        match url.path if query.get("shard", shard) == shard else "":
            case "/die":
                os._exit(1)
            case "/hold":
                while not Path("go").exists():
                    time.sleep(0.02)
            case "/never":
                # Until the router hangs up.
                self.rfile.read()
                return
            case "/bytes":
                answer = b"\xff" * int(query["count"])
            case "/status":
                status = int(query["code"])
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        for cookie in ("a=1", "b=2"):
            self.send_header("Set-Cookie", cookie)
        self.send_header("Location", "/elsewhere")
        self.send_header("Connection", "X-Next-Hop")
        self.send_header("X-Next-Hop", "private")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 2048


if __name__ == "__main__":
    Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
