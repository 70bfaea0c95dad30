"""The echo server, with answers that come piece by piece, and with upgrades."""

import itertools
import os
import select
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import echo_server
from websockets.frames import Opcode
from websockets.server import ServerProtocol


class Handler(echo_server.Handler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        match url.path:
            case "/file":
                self.send_file(Path(query["name"]), query["note"])
            case "/events":
                self.send_pieces("text/event-stream; charset=utf-8", query["gate"])
            case "/lines":
                self.send_pieces("text/plain", query["gate"])
            case "/socket":
                self.echo_messages()
            case "/raw":
                self.echo_bytes()
            case _:
                self.handle_any()

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_file(self, path, note):
        """Writes the note whenever the router takes no more."""
        self.begin(200, {"Content-Length": path.stat().st_size})
        with path.open("rb") as file:
            while piece := file.read(1 << 14):
                if not select.select([], [self.connection], [], 0.1)[1]:
                    self.note(note)
                self.wfile.write(piece)

    def send_pieces(self, kind, gate):
        """Sends piece N once the file GATE-N exists, and ends once GATE-end does."""
        self.begin(200, {"Content-Type": kind, "Transfer-Encoding": "chunked"})
        for number in itertools.count():
            while not Path(f"{gate}-{number}").exists():
                if Path(f"{gate}-end").exists():
                    self.wfile.write(b"0\r\n\r\n")
                    return
                time.sleep(0.01)
            piece = b"data: %d\n\n" % number
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def echo_messages(self):
        self.close_connection, socket = True, ServerProtocol(subprotocols=["echo"], max_size=None)
        lines = [self.requestline, *(f"{name}: {it}" for name, it in self.headers.items()), "", ""]
        socket.receive_data("\r\n".join(lines).encode())
        socket.send_response(socket.accept(*socket.events_received()))
        while True:
            self.wfile.write(b"".join(socket.data_to_send()))
            if socket.close_sent or not (received := self.rfile.read1()):
                return
            socket.receive_data(received)
            for frame in socket.events_received():
                if frame.data == b"bye":
                    socket.send_close(4000, "as asked")
                elif frame.opcode is Opcode.TEXT:
                    socket.send_text(frame.data)
                elif frame.opcode is Opcode.BINARY:
                    socket.send_binary(frame.data)

    def echo_bytes(self):
        self.close_connection = True
        self.begin(101, {"Connection": "Upgrade", "Upgrade": self.headers["Upgrade"]})
        while received := self.rfile.read1():
            self.wfile.write(received)


if __name__ == "__main__":
    echo_server.Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
