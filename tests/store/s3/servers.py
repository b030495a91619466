"""A real S3 server, and a proxy before it that counts downloads and can misbehave."""

import http.client
import os
import random
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.cluster.nodes import free_port, wait_until

BUCKET, KEY_ID, SECRET = "test", "testing-key-id", "testing-secret"


@contextmanager
def minio(folder, host="127.0.0.1"):
    """Gives its port."""
    (folder / BUCKET).mkdir(parents=True)
    port = free_port()
    variables = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET}
    variables |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = [
        "minio",
        "server",
        "--quiet",
        f"--address={host}:{port}",
        f"--certs-dir={folder}/.certs",
        folder,
    ]

    def is_ready():
        assert process.poll() is None, "MinIO has ended."
        with suppress(OSError):
            connection = http.client.HTTPConnection(host, port)
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False

    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready)
            yield port
        finally:
            process.kill()


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.downloaded = Counter()
        """Bytes, by path."""
        self.failing_share, self.faults, self.chance = 0, Counter(), random.Random(0)
        self.ignores_conditions = False
        self.before = lambda request: None
        """May give a status and a body, to answer in the server's place."""

    @contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        with self:
            yield self
            self.shutdown()

    def handle_error(self, request, client_address):
        """A client that is killed hangs up."""


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy, fault = self.server, None
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.chance.random() < proxy.failing_share:
            fault = proxy.chance.choice(["refused", "done, but an error", "done, but cut off"])
            proxy.faults[fault] += 1
        if own := (503, b"") if fault == "refused" else proxy.before(self):
            return self.answer(*own)
        connection = http.client.HTTPConnection("127.0.0.1", proxy.target)
        connection.request(self.command, self.path, body, dict(self.headers))
        response = connection.getresponse()
        content = response.read()
        connection.close()
        if self.command == "GET":
            proxy.downloaded[self.path] += len(content)
        if fault == "done, but an error":
            return self.answer(500, b"")
        if proxy.ignores_conditions and response.status == 412:
            return self.answer(200, b"", [("ETag", '"any"')])
        return self.answer(response.status, content, response.getheaders(), cut=bool(fault))

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def answer(self, status, content, headers=(), cut=False):
        self.close_connection = cut
        if content or not cut:
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if cut else content)
