"""An agent's stream, spoken frame by frame."""

import json
import struct
from contextlib import closing
from http.client import HTTPResponse

LENGTH = struct.Struct(">I")


class Stream(closing):
    def __init__(self, cluster, token, replica=None):
        connection = (replica or cluster.operator.running()[0]).server.connect()
        super().__init__(connection)
        upgrade = {"Connection": "upgrade", "Upgrade": "elastic-cluster/1"}
        headers = upgrade | {"Authorization": f"Bearer {token}"}
        connection.request("GET", f"{cluster.prefix}/stream", headers=headers)
        self.socket, self.last_id = connection.sock, 0
        self.response = HTTPResponse(self.socket)
        self.response.begin()

    def __enter__(self):
        return self

    def send(self, method, path, body=None, **fields):
        self.last_id += 1
        call = {"id": self.last_id, "method": method, "path": path, "body": body} | fields
        self.send_frame(json.dumps(call).encode())
        return self.last_id

    def send_frame(self, data):
        self.socket.sendall(LENGTH.pack(len(data)) + data)

    def receive(self):
        """None once the operator has closed the stream."""
        length = self.response.fp.read(LENGTH.size)
        return json.loads(self.response.fp.read(*LENGTH.unpack(length))) if length else None

    def call(self, *call, **fields):
        """The status, and the body."""
        sent, reply = self.send(*call, **fields), self.receive()
        assert reply["id"] == sent
        return reply["status"], reply["body"]
