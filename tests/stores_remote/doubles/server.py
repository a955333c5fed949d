"""An HTTP server on loopback for the doubles."""

import gzip
import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest


@dataclass
class Request:
    method: str
    path: str
    parameters: dict
    headers: Message
    body: bytes

    def logs(self):
        """Each OTLP log record in the body, with its resource's attributes, its scope and its own attributes."""
        if self.headers["Content-Type"] != "application/x-protobuf":
            raise Reply(415, "unsupported content type")
        for group in ExportLogsServiceRequest.FromString(self.body).resource_logs:
            resource = values_of(group.resource.attributes)
            for scope in group.scope_logs:
                for log in scope.log_records:
                    yield resource, scope.scope, log, values_of(log.attributes)


@dataclass
class Reply(Exception):
    """Returned or raised. `cut` breaks the connection before the last chunk."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    cut: bool = False


def value_of(value):
    match kind := value.WhichOneof("value"):
        case "kvlist_value":
            return values_of(value.kvlist_value.values)
        case "array_value":
            return [value_of(item) for item in value.array_value.values]
    return getattr(value, kind) if kind else ""


def values_of(pairs):
    return {pair.key: value_of(pair.value) for pair in pairs}


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def leaves(values, prefix=""):
    for name, value in values.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        url = urlsplit(self.path)
        request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, body)
        self.server.double.requests.append(request)
        try:
            reply = self.server.double.answer(request)
        except Reply as refusal:
            reply = refusal
        data = reply.body if isinstance(reply.body, bytes) else as_text(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Transfer-Encoding": "chunked", "Connection": "close"} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((b"%x\r\n%s\r\n" % (len(data), data) if data else b"") + (b"" if reply.cut else b"0\r\n\r\n"))

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


class Double:
    """Serves `answer` while in a `with` block."""

    def __init__(self, answer=None, tls=None):
        self.requests = []
        self.answer = answer or self.answer
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.double = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
