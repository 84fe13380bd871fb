"""Real servers on loopback."""

import http.client
import itertools
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from tests.end_to_end.kills import wait_until


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@contextmanager
def process(*command, port=None, **options):
    server = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        wait_until(lambda: port is None or listening(port))
        yield server
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in (*server.children(recursive=True), server):
                member.kill()
        server.wait()


@contextmanager
def faulty_proxy(port, fault):
    """Passes requests on to `port`. `fault(number)` gives None, "drop", or an S3 error as (status, code)."""
    numbers = itertools.count()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            planned = fault(next(numbers))
            if planned == "drop":
                self.close_connection = True
                return
            if planned:
                status, reply = planned[0], f"<Error><Code>{planned[1]}</Code><Message>{planned[1]}</Message></Error>"
                reply, headers = reply.encode(), [("Content-Length", len(reply))]
            else:
                upstream = http.client.HTTPConnection("127.0.0.1", port)
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                status, reply, headers = response.status, response.read(), response.getheaders()
                upstream.close()
                if response.chunked:
                    headers = [h for h in headers if h[0] != "Transfer-Encoding"] + [("Content-Length", len(reply))]
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply)

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
