"""A program that logs, fails and ends as its plan says. The campaign runs it."""

import asyncio
import atexit
import contextlib
import json
import logging
import multiprocessing
import os
import resource
import signal
import sys
import threading
import urllib.request

MESSAGE = "planted error"


def log_error():
    logging.error(MESSAGE)


def fail():
    raise RuntimeError(MESSAGE)


def to_its_end(worker):
    worker.start()
    worker.join()


async def abandon_a_task():
    async def task():
        fail()

    await asyncio.wait([asyncio.create_task(task())])


def through_otel():
    from opentelemetry._logs import SeverityNumber, get_logger

    get_logger("app").emit(severity_number=SeverityNumber.ERROR, body=MESSAGE)


def post(body):
    request = urllib.request.Request(os.environ["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"], body.encode())
    request.add_header("Content-Type", "application/json")
    with contextlib.suppress(OSError):
        urllib.request.urlopen(request).close()


def through_otlp():
    record = {"severityNumber": 17, "body": {"stringValue": MESSAGE}}
    post(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}))


def tear_a_record():
    with open(os.path.join(os.environ["SANDTRACE_SPOOL"], "torn.jsonl"), "w") as file:
        file.write('{"severity":17,"mess')


def run_out_of_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    logging.info("there is no room for this")


def die_in_mid_command():
    import sandtrace

    sandtrace.SandboxInstrumentor().instrument()
    with sandtrace.sandbox_session(backend_id="vm") as sandbox, sandbox.command("make"):
        os.kill(os.getpid(), signal.SIGKILL)


ERRORS = {
    "log call": log_error,
    "forked child": lambda: to_its_end(multiprocessing.get_context("fork").Process(target=log_error)),
    "spawned child": lambda: to_its_end(multiprocessing.get_context("spawn").Process(target=log_error)),
    "thread": lambda: to_its_end(threading.Thread(target=fail)),
    "task": lambda: asyncio.run(abandon_a_task()),
    "OTel API": through_otel,
    "main thread": fail,
    "atexit": lambda: atexit.register(log_error),
    "OTLP": through_otlp,
    "JSON line": lambda: print(json.dumps({"level": "error", "message": MESSAGE})),
}
# These must not change the verdict.
NOISE = {
    "burst": lambda: [logging.info("line %d", n) for n in range(5_000)],
    "surrogate": lambda: logging.info("half \ud83d", extra={"raw": b"\xff", "thing": object()}),
    "stderr": lambda: print("no error, just stderr", file=sys.stderr),
    "warning": lambda: logging.warning("slow", exc_info=TimeoutError()),
}
ENDINGS = {
    "return": lambda: None,
    "SIGTERM": lambda: os.kill(os.getpid(), signal.SIGTERM),
    "SIGKILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "os._exit": lambda: os._exit(0),
}
# Each of these must rule out a clean verdict.
LOSSES = {
    "torn record": tear_a_record,
    "no room": run_out_of_room,
    "refused batch": lambda: post("{"),
    "cut-off line": lambda: print('{"level": "error", "message": "cut o'),
    "mid-command": die_in_mid_command,
}

if __name__ == "__main__":
    # Nothing is printed, so that no echo makes up for a lost record.
    logging.basicConfig(level=logging.INFO, handlers=[logging.NullHandler()])
    logging.info("started")
    for name in sys.argv[1:]:
        (ERRORS | NOISE | ENDINGS | LOSSES)[name]()
