"""Stands in for the elasticsearch and opensearch exporters: OTLP in, `_bulk` out, in a documented layout."""

import json
from datetime import UTC, datetime

import urllib3

from tests.stores_remote.doubles.server import Double, Reply, as_text, leaves, value_of

ECS_NAMES = {
    "event.name": "event.action",
    "exception.message": "error.message",
    "exception.stacktrace": "error.stacktrace",
    "exception.type": "error.type",
}


def iso(time):
    return f"{datetime.fromtimestamp(time // 10**9, UTC):%Y-%m-%dT%H:%M:%S}.{time % 10**9:09}Z"


def filled(document):
    return {name: value for name, value in document.items() if value not in ("", 0, {})}


def otel(resource, scope, log, attributes):
    body = value_of(log.body)
    return filled(
        {
            "@timestamp": "{}.{}".format(*divmod(log.time_unix_nano or log.observed_time_unix_nano, 10**6)),
            "body": {"structured": body} if isinstance(body, dict) else {"text": as_text(body)},
            "severity_number": log.severity_number,
            "severity_text": log.severity_text,
            "trace_id": log.trace_id.hex(),
            "span_id": log.span_id.hex(),
            "event_name": log.event_name,
            "attributes": attributes,
            "resource": {"attributes": resource},
            "scope": {"name": scope.name},
        }
    )


def ss4o(resource, scope, log, attributes):
    return filled(
        {
            "@timestamp": iso(log.time_unix_nano),
            "body": as_text(value_of(log.body)),
            "severity": filled({"number": log.severity_number, "text": log.severity_text}),
            "traceId": log.trace_id.hex(),
            "spanId": log.span_id.hex(),
            "attributes": attributes | {"data_stream": {"dataset": "default", "namespace": "n", "type": "record"}},
            "resource": {name: as_text(value) for name, value in resource.items()},
            "instrumentationScope": {"name": scope.name},
        }
    )


def ecs(resource, scope, log, attributes):
    flat = {ECS_NAMES.get(name, name): value for name, value in leaves(resource | attributes)} | filled(
        {
            "@timestamp": iso(log.time_unix_nano or log.observed_time_unix_nano),
            "message": as_text(value_of(log.body)),
            "event.severity": log.severity_number,
            "log.level": log.severity_text,
            "trace.id": log.trace_id.hex(),
            "span.id": log.span_id.hex(),
            "agent.name": "otlp",
        }
    )
    parents = {name.rsplit(".", n)[0] for name in flat for n in range(1, name.count(".") + 1)}
    document = {}
    for name, value in flat.items():
        *path, last = [*name.split("."), *(["value"] if name in parents else [])]
        node = document
        for part in path:
            node = node.setdefault(part, {})
        node[last] = value
    return document


class Exporter(Double):
    """Like the real ones behind a queue, it acknowledges records that the index then rejects."""

    def __init__(self, layout, index_url, require_data_stream=False):
        super().__init__()
        self.layout = layout
        self.bulk_url = f"{index_url}/_bulk" + "?require_data_stream=true" * require_data_stream
        self.rejections = []

    def answer(self, request):
        if request.path == "/v1/logs":
            lines = "".join(f'{{"create":{{}}}}\n{json.dumps(self.layout(*parts))}\n' for parts in request.logs())
            headers = {"Content-Type": "application/x-ndjson"}
            with urllib3.PoolManager(timeout=120) as pool:
                reply = pool.request("POST", self.bulk_url, body=lines, headers=headers).json()
            self.rejections += [item["create"]["error"] for item in reply["items"] if "error" in item["create"]]
        return Reply()
