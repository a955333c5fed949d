import pytest

from tests.distro import stock

THREE_SIGNALS = """
    from opentelemetry import metrics, trace
    with trace.get_tracer("shop").start_as_current_span("pay"):
        log.error("charge failed", extra={"request_id": "r1", "cart": [1, "two"]})
    metrics.get_meter("shop").create_counter("orders").add(1)
    otel("opentelemetry.LOGS").get_logger("shop").emit(body="by the API", severity_text="INFO")
"""


def assert_three_signals(endpoint):
    assert endpoint.messages == ["charge failed", "by the API"]
    assert [span.name for span in endpoint.spans] == ["pay"]
    assert list(endpoint.metrics) == ["orders"]
    assert endpoint.missing() == []


def test_all_three_signals_go_over_http_by_default(instrumented, endpoint, project):
    env = {"SANDTRACE_RUN_ID": "run-7", "OTEL_SERVICE_NAME": "shop", "PYTHONWARNINGS": "error"}
    done = instrumented(THREE_SIGNALS, env | {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=a"})
    assert (done.returncode, done.stderr) == (0, "charge failed\n")
    assert_three_signals(endpoint)
    record = endpoint.logs[0]
    assert (record.file, record.line, record.request_id) == (str(project.path / "app.py"), 7, "r1")
    assert (record.trace_id, record.fields["cart"]) == (endpoint.spans[0].trace_id.hex(), [1, "two"])
    assert [record.seq for record in endpoint.logs] == [1, 2]
    assert {(r.run_id, r.service, r.producer) for r in endpoint.records} == {("run-7", "shop", record.producer)}
    assert record.producer
    assert {headers["x-team"] for headers in endpoint.headers} == {"a"}


def test_grpc_is_used_when_asked_for(instrumented, endpoint):
    instrumented(
        THREE_SIGNALS, {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint.grpc_url()}
    )
    assert_three_signals(endpoint)
    assert endpoint.headers == []


def test_standard_settings_choose_exporters_sampler_and_limits(instrumented, endpoint):
    env = {
        "OTEL_METRICS_EXPORTER": "console",
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_LOGS_EXPORTER": "otlp,console",
    }
    done = instrumented(THREE_SIGNALS, env | {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "9"})
    assert (endpoint.spans, endpoint.metrics, len(endpoint.logs[0].file)) == ([], {}, 9)
    assert '"name": "orders"' in done.stdout
    assert done.stdout.count('"body": "charge failed"') == 1


@pytest.mark.parametrize(
    ("env", "messages"),
    [
        ({"OTEL_SDK_DISABLED": "true"}, []),
        ({"OTEL_LOGS_EXPORTER": "none"}, []),
        ({"OTEL_PYTHON_LOG_AUTO_INSTRUMENTATION": "false"}, ["by the API"]),
    ],
)
def test_standard_settings_switch_logs_off(instrumented, endpoint, env, messages):
    assert instrumented(THREE_SIGNALS, env).stderr == "charge failed\n"
    assert endpoint.messages == messages


@pytest.mark.parametrize(
    ("variable", "value"), [("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"), ("OTEL_LOGS_EXPORTER", "pigeon")]
)
def test_a_wrong_setting_is_named_and_the_program_still_runs(instrumented, variable, value):
    done = instrumented("print('ran')", {variable: value})
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert variable in done.stderr
    assert repr(value) in done.stderr


def test_the_preferred_temporality_is_honoured(instrumented, endpoint):
    instrumented(THREE_SIGNALS, {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "delta"})
    assert endpoint.metrics["orders"].sum.aggregation_temporality == 1


def test_start_up_imports_no_sandbox_library_sends_nothing_and_sets_no_variable(instrumented, endpoint):
    done = instrumented("""
        print([name for name in sys.modules if name.partition(".")[0] in ("augments", "agents", "grpc", "requests")])
        print([name for name in os.environ if name.startswith("OTEL_")])
    """)
    assert done.stdout == "[]\n['OTEL_EXPORTER_OTLP_ENDPOINT']\n"
    assert not any(endpoint.requests.values())


def test_beside_the_stock_packages_nothing_is_doubled_and_the_console_is_unchanged(instrumented, endpoint):
    path = ":".join(map(stock.folder_with, ("opentelemetry-distro", "opentelemetry-instrumentation-logging")))
    done = instrumented(THREE_SIGNALS, {"PYTHONPATH": path, "OTEL_PYTHON_DISTRO": "sandtrace"})
    assert done.stderr == "charge failed\n"
    assert_three_signals(endpoint)


def test_the_stock_distro_delivers_sandbox_telemetry_when_it_is_chosen(instrumented, endpoint):
    env = {"PYTHONPATH": stock.folder_with("opentelemetry-distro"), "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
    instrumented("import sandtrace\nwith sandtrace.sandbox_session(backend_id='vm'): pass", env)
    assert [span.name for span in endpoint.spans] == ["sandbox.session"]
    assert [(r.event, r.producer) for r in endpoint.records] == [("sandbox.start", None), ("sandbox.stop", None)]
