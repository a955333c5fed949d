"""A scenario that logs what stores are apt to change or lose. Usage: scenario.py awkward | tied | foreign."""

import json
import logging
import os
import sys
import time

import urllib3

from sandtrace import sandbox_session
from sandtrace._sandbox.signals import logs

REQUEST = 'req "1" \\ \' ` | or * {x} 🙂'
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
LONG = "charge failed: " + "é" * 4_985
TIED = 12_000
# Names that stores use themselves, rewrite or confuse, and values that they spell in their own ways.
FIELDS = {
    "http.status": 502,
    "http_status": "bad gateway",
    "user": {"id": 7, "roles": ["<admin>", "é"]},
    "größe": 1e-7,
    "ratio": 0.25,
    "retry": True,
    "_msg": "not the message",
    "_time": "not the time",
    "severity_number": 9,
    "host.name": "db-1",
    "sandbox_command": "none",
    "a" * 200: "a long name",
    "two..dots": 1,
}


def awkward():
    logging.basicConfig(level=logging.INFO, handlers=[logging.NullHandler()])
    log = logging.getLogger("shop")
    log.info("began", extra={"request_id": REQUEST} | FIELDS)
    for amount in (1, "one", {"cents": 100}, [1]):
        log.info("an amount", extra={"request_id": REQUEST, "amount": amount, "error": "none"})
    log.info("of another request", extra={"request_id": f"{REQUEST} 2"})
    try:
        raise KeyError("card")
    except KeyError:
        log.exception(LONG, extra={"request_id": REQUEST} | FIELDS)
    for trace_id in (TRACE, "1234567"):
        print(json.dumps({"level": "info", "message": "line\u2028one\nline two", "trace_id": trace_id}))
    print(json.dumps({"level": "error", "message": "refund failed", "caller": "pay.go:7"}))
    with sandbox_session(backend_id="vm") as sandbox:
        with sandbox.command("make 'all'") as command:
            command.finish(exit_code=2)
        with sandbox.command("shred x") as command:
            command.deny("not allowed")


def tied():
    log, now = logs.get_logger("shop"), time.time_ns()
    for number in range(TIED):
        message, attributes = f"order {number} failed", {"request_id": f"req-{number % 2}"}
        log.emit(timestamp=now, severity_number=logs.SeverityNumber.ERROR, body=message, attributes=attributes)


def foreign():
    """An OTLP producer that numbers nothing. Its records are a nanosecond apart, or tied, and sent out of order."""
    now = time.time_ns() // 10**6 * 10**6
    records = [
        {"timeUnixNano": str(now + offset), "severityNumber": 9, "body": {"stringValue": text}, "traceId": TRACE}
        for offset, text in ((100_000, "e"), (3, "d"), (3, "c"), (2, "b"), (1, "z"))
    ]
    attributes = {"service.name": "node", "sandtrace.run.id": os.environ["SANDTRACE_RUN_ID"]}
    resource = {"attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]}
    batch = {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]}
    assert urllib3.request("POST", os.environ["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"], json=batch).status == 200


if __name__ == "__main__":
    globals()[sys.argv[1]]()
