"""Sends hand-made OTLP requests to a store that is up."""

import http.client
import json
import time

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

PROTOBUF = {"Content-Type": "application/x-protobuf"}


def batch(*events):
    """An encoded request for (severity, message) pairs."""
    logs = [{"time_unix_nano": time.time_ns(), "severity_number": n, "body": {"string_value": m}} for n, m in events]
    return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": logs}]}]).SerializeToString()


def post(port, body, headers=PROTOBUF, path="/v1/logs"):
    """The status. An iterator is sent chunked."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", path, body, headers)
        return connection.getresponse().status
    finally:
        connection.close()


def up(project):
    """Starts the store, and gives its port and process id."""
    assert project.sandtrace("up").returncode == 0
    state = json.loads((project.path / ".sandtrace" / "up").read_text())
    return state["port"], state["daemon_pid"]
