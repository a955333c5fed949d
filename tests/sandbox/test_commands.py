import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import Span
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from sandtrace import SandboxSpanData, sandbox_session, sandbox_span
from sandtrace._sandbox import output
from tests.sandbox.recording import TOKEN, WITH_TOKEN, Recording, seconds, traceparent


@pytest.fixture
def sandbox(recording):
    with sandbox_session(backend_id="vm", sandbox_id="vm-1", agent_name="coder") as sandbox:
        yield sandbox


@pytest.mark.parametrize(
    ("end", "outcome", "kind", "severity"),
    [
        (lambda command: None, "ok", "exec", "INFO"),
        (lambda command: command.finish(exit_code=0), "ok", "exec", "INFO"),
        (lambda command: command.finish(exit_code=137), "nonzero", "exec", "WARN"),
        (lambda command: command.finish(exit_code=-9), "signal", "exec", "WARN"),
        (lambda command: command.finish(outcome="timeout"), "timeout", "exec", "WARN"),
        (lambda command: command.finish(outcome="failed"), "failed", "error", "ERROR"),
        (lambda command: command.deny("policy"), "denied", "violation", "WARN"),
        (lambda command: (command.deny("policy"), command.finish(0)), "denied", "violation", "WARN"),
    ],
)
def test_each_ending_gives_one_event_and_one_span(recording, sandbox, end, outcome, kind, severity):
    with sandbox.command("make") as command:
        end(command)
    _, begin, record = recording.records()
    assert (begin.event_name, record.event_name) == ("sandbox.exec.begin", f"sandbox.{kind}")
    assert (record.severity_text, recording.outcomes) == (severity, [outcome])
    assert "sandbox.audit.type" not in begin.attributes
    for name in ("sandbox.exec.id", "sandbox.instance.id", "sandbox.backend", "sandbox.command", "gen_ai.agent.name"):
        assert begin.attributes[name] == record.attributes[name]
    (span,) = recording.commands
    assert span.attributes.get("error.type") == (None if outcome == "ok" else outcome)
    assert span.status.is_ok == (outcome == "ok")
    assert [event.event_type for event in recording.events] == ["start", kind]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (TimeoutError(), "timeout"),
        (subprocess.TimeoutExpired("make", 1), "timeout"),
        (subprocess.CalledProcessError(2, "make"), "nonzero"),
        (asyncio.CancelledError(), "cancelled"),
        (KeyboardInterrupt(), "cancelled"),
        (OSError("gone"), "failed"),
        (type("Unprintable", (Exception,), {"__str__": None})(), "failed"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_exception_ends_the_command_and_passes_unchanged(recording, sandbox, error, outcome):
    with pytest.raises(type(error)) as raised, sandbox.command("make"):
        raise error
    assert raised.value is error
    assert recording.outcomes == [outcome]
    assert "exec_end" not in recording.hooks.names


def test_a_misspelt_outcome_is_refused_with_the_choices(sandbox):
    with pytest.raises(ValueError, match="use one of ok, nonzero"):
        sandbox.command("make").finish(outcome="timed out")


def test_a_command_may_end_in_another_thread_or_with_its_sandbox(recording):
    sandbox = sandbox_session(backend_id="vm")
    sandbox.ready().wait()
    first, second = sandbox.command("serve"), sandbox.command("watch")
    for command in (first, second):
        command.begin().wait()
        with command.running():
            pass
    assert recording.commands == []
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: (first.finish(1), first.ended().wait())).result()
        pool.submit(sandbox.close).result()
    assert recording.outcomes == ["nonzero", "cancelled"]
    assert recording.audit_types == ["start", "exec", "exec", "stop"]
    assert recording.hooks.names == ["start", "exec_start", "exec_start", "exec_end"]


def test_the_parent_is_the_current_span_else_the_own_session(recording):
    with sandbox_session(backend_id="a") as outer, sandbox_session(backend_id="b"):
        outer.command("one").finish(0)
        thread = threading.Thread(target=lambda: outer.command("two").finish(0))
        thread.start()
        thread.join()
        with recording.tracer.start_as_current_span("tool"), outer.command("three"):
            assert trace.get_current_span().name == "sandbox.exec three"
    names = {span.context.span_id: span.attributes.get("sandbox.backend", span.name) for span in recording.spans}
    assert [names[span.parent.span_id] for span in recording.commands] == ["a", "a", "tool"]
    assert not trace.get_current_span().get_span_context().is_valid


def test_a_local_command_gets_the_trace_state_of_its_span_and_no_stale_one(recording, monkeypatch):
    monkeypatch.setenv("TRACESTATE", "stale=1")
    state = trace.TraceState([("vendor", "x")])
    remote = trace.NonRecordingSpan(trace.SpanContext(1, 2, True, trace.TraceFlags(1), state))
    printed = []
    for parent in (remote, trace.INVALID_SPAN):
        with trace.use_span(parent), sandbox_session(backend_id="sh", local=True) as sandbox, sandbox.command("echo"):
            printed.append(subprocess.getoutput("echo $TRACEPARENT $TRACESTATE"))
    assert printed == [f"{traceparent(recording.commands[0])} vendor=x", traceparent(recording.commands[1])]


def test_sampling_and_span_settings_never_drop_a_record(monkeypatch):
    for tracer_options, events in (({"sampler": ALWAYS_OFF}, "true"), ({}, "false")):
        monkeypatch.setenv("SANDTRACE_SPAN_EVENTS", events)
        with Recording(**tracer_options) as recording, sandbox_session(backend_id="vm") as sandbox:
            sandbox.command("make").finish(0)
        assert recording.audit_types == ["start", "exec", "stop"]
        assert [span.events for span in recording.spans] == ([] if tracer_options else [(), ()])


@pytest.mark.parametrize("method", ["start", "add_event", "end"])
def test_a_fault_in_tracing_reaches_neither_the_host_nor_the_records(
    recording, no_swallowed_faults, monkeypatch, method
):
    monkeypatch.setattr(Span, method, lambda *_, **__: 1 / 0)
    with sandbox_session(backend_id="vm") as sandbox, sandbox.command("make") as command:
        command.finish(0)
    assert recording.audit_types == ["start", "exec", "stop"]
    assert set(no_swallowed_faults) == {"ZeroDivisionError: division by zero"}
    no_swallowed_faults.clear()


def test_a_broken_output_listener_loses_no_record(recording, sandbox, no_swallowed_faults, monkeypatch):
    monkeypatch.setattr(output, "listeners", [lambda _: 1 / 0])
    sandbox.command("make").finish(0, stdout="text")
    assert recording.outcomes == ["ok"]
    no_swallowed_faults.pop()


async def test_a_generator_that_is_closed_from_another_task_logs_nothing(recording, caplog):
    async def stream():
        async with sandbox_session(backend_id="vm") as sandbox, sandbox.command("tail -f log"):
            yield

    events = stream()
    await asyncio.create_task(anext(events))
    await asyncio.create_task(events.aclose())
    assert recording.outcomes == ["cancelled"]
    assert recording.audit_types == ["start", "exec", "stop"]
    assert caplog.records == []


@pytest.mark.parametrize(("error", "kind"), [(SystemExit(0), "stop"), (SystemExit(2), "error"), (KeyError(), "error")])
def test_a_session_that_ends_on_an_exception(recording, error, kind):
    with pytest.raises(type(error)), sandbox_session(backend_id="vm"):
        raise error
    assert recording.audit_types == ["start", kind]


def test_secrets_are_redacted_before_the_cut_wherever_text_is_written(recording):
    long = f"echo {'x' * 990} https://user:{TOKEN}@host.invalid"
    with pytest.raises(OSError, match=TOKEN), sandbox_session(backend_id="vm") as sandbox:  # noqa: PT012
        sandbox.command(long).finish(0)
        sandbox.command(WITH_TOKEN).deny(f"refused: {WITH_TOKEN}")
        with sandbox.command(["curl", "--password", TOKEN]):
            raise OSError(f"cannot run {WITH_TOKEN}")
    assert len(recording.commands[0].attributes["sandbox.command"]) == 1024
    assert TOKEN[:8] not in recording.everything + repr(recording.hooks.calls)


def test_users_can_add_patterns(recording, monkeypatch):
    monkeypatch.setenv("SANDTRACE_REDACT_PATTERNS", r"acct\d+")
    with sandbox_session(backend_id="vm") as sandbox:
        sandbox.command("./acct42 --for acct43").finish(0)
    assert "acct4" not in recording.everything


def test_a_command_without_capture_leaves_no_text_in_error_fields(recording):
    with pytest.raises(OSError, match="private"), sandbox_session(backend_id="vm") as sandbox:  # noqa: PT012
        sandbox.command("cat private", capture_command=False).deny("no: cat private")
        with sandbox.command("cat private", capture_command=False):
            raise OSError("cannot run cat private")
    assert recording.audit_types == ["start", "violation", "error", "error"]
    assert "private" not in recording.everything


def test_text_that_cannot_be_encoded_is_made_harmless(recording, sandbox):
    with sandbox.command("cat \udcff \N{SNOWMAN}") as command:
        command.finish(0, stdout=b"\xff\xe2\x98")
    assert recording.commands[0].attributes["sandbox.command"] == "cat ? \N{SNOWMAN}"
    assert recording.hooks.calls[-1][-1].stdout == "\ufffd\ufffd"


def test_housekeeping_is_on_record_and_nowhere_else(recording, sandbox):
    with sandbox.command("mkdir -p work", housekeeping=True) as command:
        command.finish(0)
    assert [record.attributes["sandbox.exec.housekeeping"] for record in recording.all_records[1:]] == [True, True]
    assert (sandbox.usage.exec_count, recording.hooks.names) == (0, ["start"])
    assert "sandbox.exec.count" not in recording.metrics


def test_sandbox_span_is_one_command_without_a_session(recording):
    with sandbox_span(backend_id="vm", command=WITH_TOKEN, manifest_hash="abc") as span:
        assert isinstance(span, SandboxSpanData)
        span.exit_code, span.data.snapshot_id, span.resource_usage = 3, "s1", {"cpu_ms": 12}
    expected = {"process.exit.code": 3, "sandbox.snapshot.id": "s1", "sandbox.manifest.hash": "abc"}
    (span,) = recording.spans
    assert (expected | {"sandbox.usage.cpu_ms": 12}).items() <= span.attributes.items()
    assert recording.audit_types == ["exec"]
    assert TOKEN not in recording.everything


def test_sandbox_span_can_report_a_finished_command_of_the_session_around_it(recording, sandbox):
    with sandbox_span(backend_id="vm", command="make", exit_code=0, duration_ms=5000):
        pass
    assert seconds(recording.commands[0]) >= 5
    assert (sandbox.usage.exec_count, sandbox.usage.total_duration_ms) == (1, 5000)


def test_a_disabled_sandbox_span_is_still_on_record(recording):
    with sandbox_span(backend_id="vm", command="make", disabled=True):
        pass
    assert (recording.spans, recording.audit_types) == ([], ["exec"])


@pytest.mark.filterwarnings("ignore:.get_child_watcher")  # asyncio silences this itself, but not across threads
def test_200_commands_at_once_in_20_sandboxes_are_neither_lost_nor_mixed_up(recording):
    async def command(sandbox, name, barrier):
        async with sandbox.command(f"echo {name}") as command:
            await barrier.wait()
            process = await asyncio.create_subprocess_shell("echo $TRACEPARENT", stdout=subprocess.PIPE)
            stdout, _ = await process.communicate()
            command.finish(process.returncode, stdout=stdout)

    async def sandbox(number, barrier):
        async with sandbox_session(backend_id="sh", sandbox_id=str(number), local=True) as sandbox:
            await asyncio.gather(*(command(sandbox, f"{number} {n}", barrier) for n in range(10)))

    async def thread(numbers):
        barrier = asyncio.Barrier(50)
        await asyncio.gather(*(sandbox(number, barrier) for number in numbers))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda first: asyncio.run(thread(range(first, first + 5))), range(0, 20, 5)))
    printed = {call[3]: call[4].stdout.strip() for call in recording.hooks.calls if call[0] == "exec_end"}
    assert len(printed) == len(recording.records("sandbox.exec")) == len(recording.events) - 40 == 200
    assert printed == {span.attributes["sandbox.command"]: traceparent(span) for span in recording.commands}
    owners = {span.context.span_id: span.attributes["sandbox.id"] for span in recording.sessions}
    assert all(
        owners[span.parent.span_id] == span.attributes["sandbox.command"].split()[1] for span in recording.commands
    )
    assert [span.attributes["sandbox.usage.exec_count"] for span in recording.sessions] == [10] * 20
    assert len(recording.metrics["sandbox.exec.count"].data.data_points) == 1


def test_without_any_set_up_a_session_works_and_says_nothing(project):
    script = """
import sandtrace
with sandtrace.sandbox_session(backend_id="vm") as sandbox, sandbox.command("make") as command:
    command.finish(1)
print(sandbox.usage.exec_count, command.environment)
"""
    done = project.call(sys.executable, "-W", "error", "-c", script)
    assert (done.stdout, done.stderr) == ("1 {}\n", "")
