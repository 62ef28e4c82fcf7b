"""Runs an OpenTelemetry collector on loopback, which takes OTLP over HTTP and keeps the spans."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from testkit.servers import wait_for


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.spans = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def trace(self, trace_id, *last):
        """Returns a trace's spans, once those with the names `last` have come."""

        def spans():
            return [span for span in self.spans if span.trace_id.hex() == trace_id]

        wait_for(lambda: {span.name for span in spans()} >= set(last), 20)
        return spans()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces" and self.headers["Content-Type"] == "application/x-protobuf":
            resources = ExportTraceServiceRequest.FromString(body).resource_spans
            self.server.spans += [
                span for each in resources for scope in each.scope_spans for span in scope.spans
            ]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass
