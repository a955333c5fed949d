import asyncio
import logging

import pytest

from sandtrace import SandboxExecResult, SandboxHooks, SandboxInstrumentor, sandbox_session
from sandtrace._sandbox import hooks
from tests.sandbox.recording import ListHooks

ORDER = ["start", "exec_start", "exec_end", "stop"]


def from_sync_code():
    with sandbox_session(backend_id="vm") as sandbox, sandbox.command("make") as command:
        command.finish(2, stdout=b"out", stderr="err", duration_ms=5)
    return sandbox


def from_sync_code_on_a_running_loop():
    async def main():
        return from_sync_code()

    return asyncio.run(main())


def from_async_code():
    async def main():
        async with sandbox_session(backend_id="vm") as sandbox, sandbox.command("make") as command:
            command.finish(2, stdout=b"out", stderr="err", duration_ms=5)
        return sandbox

    return asyncio.run(main())


@pytest.fixture(params=[from_sync_code, from_sync_code_on_a_running_loop, from_async_code])
def work(request):
    return request.param


def add(**methods):
    SandboxInstrumentor().instrument(hooks=[type("Hooks", (SandboxHooks,), methods)()])


def test_sync_and_async_hooks_get_their_arguments_in_order(recording, work):
    sandbox = work()
    result = SandboxExecResult(outcome="nonzero", exit_code=2, duration_ms=5, stdout="out", stderr="err")
    assert recording.hooks.calls == [
        ("start", None, None, sandbox),
        ("exec_start", None, None, "make"),
        ("exec_end", None, None, "make", result),
        ("stop", None, None, sandbox, sandbox.usage),
    ]


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
def test_a_hooks_error_reaches_neither_the_host_nor_the_next_hook(recording, work, error, caplog):
    def fail(*_):
        raise error

    async def fail_later(*_):
        await asyncio.sleep(0)
        raise error

    add(on_sandbox_start=fail, on_sandbox_exec_start=fail_later, on_sandbox_exec_end=fail, on_sandbox_stop=fail_later)
    SandboxInstrumentor().instrument(hooks=[later := ListHooks()])
    work()
    assert later.names == ORDER
    assert recording.outcomes == ["nonzero"]
    assert [record for record in caplog.records if record.levelno > logging.DEBUG] == []


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_ctrl_c_or_an_exit_during_a_hook_is_the_hosts(recording, error):
    def interrupted(*_):
        raise error

    add(on_sandbox_exec_start=interrupted)
    with pytest.raises(error):
        from_sync_code()
    assert recording.outcomes == ["cancelled"]


def test_a_hanging_async_hook_is_given_up(recording, work, monkeypatch):
    monkeypatch.setattr(hooks, "TIME_LIMIT", 0.1)
    add(on_sandbox_exec_start=lambda *_: asyncio.Event().wait())
    work()
    assert recording.outcomes == ["nonzero"]


def test_a_hook_may_run_a_command(recording, work):
    async def check(*_):
        async with sandbox_session(backend_id="other") as other, other.command("git status"):
            pass

    add(on_sandbox_exec_end=check)
    work()
    assert recording.outcomes == ["nonzero", "ok"]
    assert recording.hooks.names == ORDER


async def test_a_hook_cannot_swallow_the_hosts_cancellation(recording):
    entered = asyncio.Event()

    async def stubborn(*_):
        entered.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return

    async def main():
        async with sandbox_session(backend_id="vm") as sandbox, sandbox.command("make"):
            pytest.fail("the command ran")

    add(on_sandbox_exec_start=stubborn)
    task = asyncio.create_task(main())
    await entered.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert recording.outcomes == ["cancelled"]
