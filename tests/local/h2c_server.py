"""A process that speaks only HTTP/2. It answers with the headers of the request."""

import json
import os
from socketserver import BaseRequestHandler, ThreadingTCPServer

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived


class Handler(BaseRequestHandler):
    def handle(self):
        connection = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        connection.initiate_connection()
        while received := self.request.recv(1 << 16):
            for event in connection.receive_data(received):
                if isinstance(event, RequestReceived):
                    connection.send_headers(event.stream_id, [(":status", "200")])
                    answer = json.dumps(dict(event.headers)).encode()
                    connection.send_data(event.stream_id, answer, end_stream=True)
            self.request.sendall(connection.data_to_send())


if __name__ == "__main__":
    ThreadingTCPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
