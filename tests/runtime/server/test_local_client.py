"""The supervisor's calls to Triton, here to a stand-in that answers all with 200."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from indextts_runtime.server.local_client import is_loaded
from indextts_runtime.server.ports import Ports


class Agreeable(BaseHTTPRequestHandler):
    """Answers any GET with an empty page."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()


def test_the_server_is_not_loaded_until_its_metrics_port_is_open():
    with HTTPServer(("127.0.0.1", 0), Agreeable) as server, socket.socket() as unopened:
        unopened.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        metrics_ports = unopened.getsockname()[1], server.server_port
        found = [is_loaded(Ports(http=server.server_port, metrics=port)) for port in metrics_ports]
        server.shutdown()
    assert found == [False, True]
