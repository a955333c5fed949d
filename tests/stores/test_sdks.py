"""The real OpenTelemetry SDKs, set up from the environment alone, as clients of a run's receiver."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.project import error_lines

PYTHON_APP = """\
    import importlib, sys
    from opentelemetry._logs import SeverityNumber
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import BatchLogRecordProcessor

    exporter = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{sys.argv[1]}._log_exporter")
    provider = LoggerProvider()
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter.OTLPLogExporter()))
    attributes = {"code.file.path": "pay.py", "code.line.number": 24, "request_id": "req-1"}
    for severity, body in ((SeverityNumber.INFO, "checkout began"), (SeverityNumber.ERROR, "no charge")):
        provider.get_logger("shop").emit(severity_number=severity, body=body, attributes=attributes)
"""
ELSEWHERE = {"OTEL_SERVICE_NAME": "shop", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "http://127.0.0.1:1"}


def assert_arrives(project, command, caller, compression):
    env = ELSEWHERE | {"OTEL_EXPORTER_OTLP_COMPRESSION": compression}
    verdict = project.json("run", "--no-instrument", "--expect-service", "shop", "--", *command, env=env)
    assert (error_lines(verdict), verdict["records"]) == ([f"{caller}:24: no charge (1)"], 2)
    assert (len(verdict["reasons"]), verdict["complete"]) == (1, None)
    assert [event["message"] for event in project.json("around", "req-1")["events"]] == ["checkout began", "no charge"]


@pytest.mark.parametrize(("protocol", "compression"), [("http", "none"), ("http", "gzip"), ("grpc", "gzip")])
def test_python(project, protocol, compression):
    project.write("app.py", PYTHON_APP)
    assert_arrives(project, ["python", "app.py", protocol], "pay.py", compression)


@pytest.fixture(scope="module")
def node_app(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).with_name("node_sdk"), tmp_path_factory.mktemp("node") / "app")
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return folder / "app.js"


@pytest.mark.system
@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("protocol", ["http", "proto", "grpc"])
def test_node(project, node_app, protocol, compression):
    assert_arrives(project, ["node", node_app, protocol], "pay.js", compression)
