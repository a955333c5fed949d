"""A program under `run` keeps its own OpenTelemetry set-up, and needs none."""

import sys

import pytest

from tests.distro import stock
from tests.distro.endpoint import Endpoint
from tests.project import BIN

COMMAND = """
from sandtrace import sandbox_session
with sandbox_session(backend_id="vm") as sandbox, sandbox.command("make") as command:
    command.finish(exit_code=0)
"""
EVENTS = ["sandbox.start", "sandbox.exec.begin", "sandbox.exec", "sandbox.stop"]
OWN_LOGS = """
from opentelemetry.sdk.resources import Resource
provider = otel("opentelemetry.sdk.LOGS").LoggerProvider(resource=Resource({"service.name": "till"}))
exporter = otel("opentelemetry.exporter.otlp.proto.http." + LOGS.replace("logs", "log_exporter")).OTLPLogExporter
for endpoint in (None, os.environ.get("ELSEWHERE")):
    provider.add_log_record_processor(otel("opentelemetry.sdk.LOGS.export").BatchLogRecordProcessor(exporter(endpoint)))
otel("opentelemetry.LOGS").set_logger_provider(provider)
"""


def test_without_providers_a_sandbox_still_has_all_three_signals(in_run, endpoint):
    ran = in_run(COMMAND)
    assert ran.stderr == ""
    assert [(record.event, record.channel) for record in ran.records] == [(event, "sandtrace") for event in EVENTS]
    assert [span.name for span in endpoint.spans] == ["sandbox.exec make", "sandbox.session"]
    assert {record.trace_id for record in ran.records} == {endpoint.spans[0].trace_id.hex()}
    assert endpoint.metrics["sandbox.exec.count"].sum.data_points[0].as_int == 1


def test_a_sandbox_that_is_closed_at_exit_still_has_its_span(in_run, endpoint):
    in_run("import sandtrace; sandbox = sandtrace.sandbox_session(backend_id='vm').__enter__()")
    assert [span.name for span in endpoint.spans] == ["sandbox.session"]


def test_providers_that_the_program_sets_late_take_over(in_run):
    ran = in_run(COMMAND + """
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider, export
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.name + "\\n")))
metrics.set_meter_provider(MeterProvider(metric_readers=[reader := export.InMemoryMetricReader()]))
""" + COMMAND + "print('sandbox.exec.count' in reader.get_metrics_data().to_json())")  # fmt: skip
    assert (ran.stdout, ran.stderr) == ("sandbox.exec make\nsandbox.session\nTrue\n", "")


def test_records_on_the_programs_own_provider_are_written_through_and_not_sent_again(in_run, endpoint):
    emit = "provider.get_logger('x').emit(body={'message': 'failed'}, severity_text='ERROR', exception=OSError('full'))"
    with Endpoint() as elsewhere:
        ran = in_run(OWN_LOGS + COMMAND + emit, env={"ELSEWHERE": f"{elsewhere.url}/v1/logs"})
    *audit, record = ran.records
    assert [record.event for record in audit] == EVENTS
    assert (record.message, record.channel, record.service, record.exception_type) == (
        "failed",
        "otel",
        "till",
        "OSError",
    )
    assert endpoint.records == []
    assert len(elsewhere.records) == 5


def test_the_stock_logging_handler_doubles_nothing(in_run, endpoint):
    source = (
        "from opentelemetry.instrumentation.logging import LoggingInstrumentor as I; I().instrument(); log.error('x')"
    )
    ran = in_run(OWN_LOGS + source, env={"PYTHONPATH": stock.folder_with("opentelemetry-instrumentation-logging")})
    assert [(record.message, record.channel, record.service) for record in ran.records] == [("x", "python", "till")]
    assert endpoint.records == []


@pytest.mark.parametrize("distro", ["sandtrace", "distro"])
def test_opentelemetry_instrument_inside_a_run_doubles_nothing_with_either_distro(in_run, endpoint, distro):
    path = ":".join(map(stock.folder_with, ("opentelemetry-distro", "opentelemetry-instrumentation-logging")))
    env = {"PYTHONPATH": path, "OTEL_PYTHON_DISTRO": distro, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
    ran = in_run(COMMAND + "log.error('x')", BIN / "opentelemetry-instrument", sys.executable, "app.py", env=env)
    assert [record.event or record.message for record in ran.records] == [*EVENTS, "x"]
    assert (endpoint.records, len(endpoint.spans)) == ([], 2)


def test_inherited_settings_neither_divert_nor_disable_the_logs(in_run):
    with Endpoint() as elsewhere:
        env = elsewhere.env | {"OTEL_SDK_DISABLED": "true", "OTEL_LOGS_EXPORTER": "none"}
        env |= {"OTEL_PYTHON_LOG_AUTO_INSTRUMENTATION": "false", "OTEL_TRACES_SAMPLER": "always_off"}
        ran = in_run(COMMAND + "log.error('x')", env=env)
    assert [record.event or record.message for record in ran.records] == [*EVENTS, "x"]
    assert not any(elsewhere.requests.values())


def test_commands_are_on_record_although_the_program_disables_the_sdk(in_run):
    ran = in_run("os.environ['OTEL_SDK_DISABLED'] = 'true'" + OWN_LOGS + COMMAND)
    assert [record.event for record in ran.records] == EVENTS
