import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandtrace import SandboxUsage, collect_usage, sandbox_session


def usage_of(**measured):
    with sandbox_session(backend_id="vm") as sandbox:
        sandbox.command("make").finish(0, duration_ms=10, **measured)
    return sandbox.usage


def test_totals_add_up_and_peaks_take_the_maximum():
    parts = [usage_of(cpu_ms=1, memory_peak_mb=30), usage_of(), usage_of(cpu_ms=2, memory_peak_mb=20, bytes_read=0)]
    executions = [part.executions[0] for part in parts]
    expected = SandboxUsage(
        exec_count=3, total_duration_ms=30, cpu_ms=3, memory_peak_mb=30, bytes_read=0, executions=executions
    )
    assert sum(parts) == parts[0] + parts[1] + parts[2] == expected
    assert [len(part.executions) for part in parts] == [1, 1, 1]
    assert sum(parts[:1]) is not parts[0]
    with pytest.raises(TypeError):
        parts[0] + 1


def test_what_was_not_measured_is_absent(recording):
    usage = usage_of()
    assert (usage.cpu_ms, usage.memory_peak_mb, usage.bytes_read, usage.computed_cost_usd) == (None,) * 4
    for name in ("cpu", "memory", "bytes", "cost", "exec.io"):
        assert name not in recording.everything


def test_only_commands_that_ran_count_and_cost():
    with sandbox_session(backend_id="vm", usd_per_minute=3) as sandbox:
        sandbox.command("slow").finish(outcome="timeout", duration_ms=20_000)
        sandbox.command("shred").deny("no")
        sandbox.command("nope").fail(OSError())
    assert [(run.command, run.outcome, run.cost_usd) for run in sandbox.usage.executions] == [("slow", "timeout", 1)]
    assert (sandbox.usage.exec_count, sandbox.usage.computed_cost_usd) == (1, 1)


def test_rates_in_the_settings_win_over_the_rate_card(monkeypatch):
    rates = '{"vm": {"usd_per_minute": 1, "usd_per_cpu_second": 10, "usd_per_gb_second": 100}}'
    monkeypatch.setenv("SANDTRACE_RATES", rates)
    with sandbox_session(backend_id="vm", usd_per_minute=5) as sandbox:
        sandbox.command("make").finish(0, duration_ms=60_000, cpu_ms=2000, memory_peak_mb=512)
    assert sandbox.usage.computed_cost_usd == pytest.approx(1 + 20 + 3000)


def test_scopes_nest_and_reach_a_sandboxs_threads():
    with collect_usage() as outer, sandbox_session(backend_id="vm") as sandbox:
        with collect_usage() as inner:
            sandbox.command("make").finish(0)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: sandbox.command("make").finish(0, cpu_ms=1), range(200)))
        sandbox.bill(0.5)
    assert (inner.exec_count, inner.billed_cost_usd) == (1, None)
    assert outer == sandbox.usage
    assert (outer.exec_count, outer.cpu_ms, outer.billed_cost_usd) == (201, 200, 0.5)


def test_a_scope_that_has_ended_gathers_no_more():
    with collect_usage() as usage:
        sandbox = sandbox_session(backend_id="vm")
    sandbox.command("make").finish(0)
    assert usage == SandboxUsage()


async def test_concurrent_scopes_stay_apart():
    async def count(commands):
        with collect_usage() as usage:
            for _ in range(commands):
                await asyncio.sleep(0)
                usage_of()
        return usage.exec_count

    assert await asyncio.gather(count(2), count(3)) == [2, 3]


def test_a_long_lived_sandbox_lists_only_its_latest_commands(monkeypatch):
    monkeypatch.setattr("sandtrace._sandbox.usage.MAX_EXECUTIONS", 2)
    with collect_usage() as collected, sandbox_session(backend_id="vm") as sandbox:
        for name in "abc":
            sandbox.command(name).finish(0)
    assert ([run.command for run in sandbox.usage.executions], sandbox.usage.exec_count) == (["b", "c"], 3)
    assert len(collected.executions) == 3
