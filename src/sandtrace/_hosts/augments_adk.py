"""augments-adk: a run's bracket is the session, and every `session.run` is a command, whoever calls it."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import iscoroutinefunction
from types import ModuleType
from typing import Any

from wrapt import FunctionWrapper

from sandtrace._hosts.lifetimes import Lifetimes, lend
from sandtrace._hosts.patching import Patches, Wrapper
from sandtrace._hosts.translate import (
    Args,
    Options,
    async_chore,
    in_chore,
    manifest_hash,
    setting,
    wrap_implementations,
)
from sandtrace._sandbox.background import before_teardown
from sandtrace._sandbox.command import Command, current_command
from sandtrace._sandbox.guard import guard
from sandtrace._sandbox.session import Sandbox, current_sandbox
from sandtrace._sandbox.settings import Rate

_LOCAL = "LocalSandboxSession"
_DOCKER = "DockerSandboxSession"
_BACKENDS = {_LOCAL: "unix_local", _DOCKER: "docker", "K8sPodSandboxSession": "k8s_pod"}
# The commands that these methods of a session run are the library's own.
_CHORES = ("apply_manifest", "apply_patch", "extract", "hydrate_workspace", "ls", "mkdir", "read", "rm", "write")


@dataclass
class _ToolCall:
    name: str | None
    call_id: str | None
    text: object
    command: Command | None = None


_tool_call: ContextVar[_ToolCall | None] = ContextVar("sandtrace.augments.tool_call", default=None)
_agent: ContextVar[Any] = ContextVar("sandtrace.augments.agent", default=None)
_persisted: ContextVar[Sandbox | None] = ContextVar("sandtrace.augments.persisted", default=None)
_runs: list[Sandbox] = []


def patch(module: ModuleType, patches: Patches) -> None:
    match module.__name__.rpartition(".")[2]:
        case "lifecycle":
            patches.wrap(module, "sandbox_run_context", lambda call, _, a, k: _bracket(call(*a, **k), k))
            patches.wrap(module, "_resolve_session", _resolve_session)
        case "observability":
            patches.wrap(module.SandboxObservability, "on_start", _on_start)
            patches.wrap(module.SandboxObservability, "on_stop", _on_stop)
        case "session":
            _patch_sessions(module.BaseSandboxSession, patches)
        case "store":
            wrap_implementations(module.SnapshotStore, {"save": _save}, patches)
        case "run_command_tool":
            patches.wrap(module, "make_run_command_tool", lambda call, _, a, k: _watch(call(*a, **k), k, patches))
        case "tools_executor":
            patches.wrap(module, "_execute_single_tool_call", _as_agent)
            patches.wrap(module, "execute_approved_tool", _as_agent)
        case "usage":
            patches.wrap(module.SandboxUsage, "add_exec", _add_exec)
        case "otel_tracer":
            patches.wrap(module.OTelTracer, "custom_span", _custom_span)


def _patch_sessions(base: type, patches: Patches) -> None:
    wrappers: dict[str, Wrapper] = dict.fromkeys(_CHORES, async_chore)
    wrappers |= {"start": _start, "aclose": _close, "shutdown": _close, "persist_workspace": _persist}
    wrappers |= {"run": _run, "pty_start": _pty_start, "pty_terminate_all": _pty_terminate_all}
    wrap_implementations(base, wrappers, patches)
    patches.on_undo(_direct.close_all)

    def pass_variables(cls: type) -> None:
        if cls.__name__ == _DOCKER:
            patches.set(cls, "_environment", _EnvironmentPerCommand())

    patches.each_subclass(base, pass_variables)


# The session


@asynccontextmanager
async def _bracket(inner: Any, options: Options) -> AsyncIterator[Any]:
    sandbox = Sandbox(
        "unknown",
        agent_name=options.get("agent_name"),
        agent=options.get("agent"),
        context=options.get("run_context"),
        host_tracing=options.get("tracing_enabled", False),
    )
    with guard:
        config = options["config"]
        _describe(sandbox, config.session, config.client, config.manifest)
        if snapshot := getattr(config.session_state, "snapshot", None):
            sandbox.snapshot_id = snapshot.snapshot_id
    _runs.append(sandbox)
    handled = sys.exception()
    try:
        async with sandbox.closing():
            with sandbox.active():
                async with inner as handle:
                    yield handle
            # The runner leaves the bracket from a `finally`, without passing its exception in.
            if (error := sys.exception()) is not handled:
                await sandbox.close(error)
    finally:
        _runs.remove(sandbox)


def _describe(sandbox: Sandbox, session: Any, client: Any = None, manifest: Any = None) -> None:
    from augments.adk.exceptions.exceptions import ExecTimeoutError

    sandbox.timeouts = (ExecTimeoutError,)
    if session is not None:
        classes = [cls.__name__ for cls in type(session).__mro__]
        sandbox.session, sandbox.sandbox_id, sandbox.local = session, session.session_id, _LOCAL in classes
        named = (_BACKENDS[name] for name in classes if name in _BACKENDS)
        sandbox.backend_id = next(named, getattr(session, "_backend_id", classes[0]))
        manifest = manifest or getattr(session, "_manifest", None)
    if client is not None:
        sandbox.backend_id = client.backend_id
        if card := client.cost:
            sandbox.rate = Rate() if card.free else Rate(*(getattr(card, price) or 0.0 for price in Rate._fields))
    if hasattr(manifest, "model_dump") and not sandbox.manifest_hash:
        sandbox.manifest_hash = manifest_hash(manifest)


async def _resolve_session(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    resolved = await wrapped(*args, **kwargs)
    if (sandbox := current_sandbox()) in _runs:
        with guard:
            session, _owned, client = resolved
            _describe(sandbox, session, client)
    return resolved


def _run_of(session: object) -> Sandbox | None:
    """Several runs may share a session that the program made itself; the caller's own comes first."""
    return next((run for run in (current_sandbox(), *_runs[::-1]) if run and run.session is session), None)


def _new_direct(session: object) -> Sandbox:
    sandbox = Sandbox("unknown")
    with guard:
        _describe(sandbox, session)
    sandbox.session = None  # the program may drop its session without closing it
    return sandbox


_direct = Lifetimes(_new_direct)  # sessions that are used outside any run


async def _sandbox_of(session: object) -> Sandbox:
    if sandbox := _run_of(session):
        return sandbox
    sandbox = _direct.sandboxes.get(id(session)) or _direct.bind(session, _new_direct(session)).open()
    if not in_chore.get():
        await lend(session, sandbox, sandbox.ready)
    return sandbox


async def _on_start(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    if args and (sandbox := _run_of(args[0])):
        with guard:
            sandbox.sandbox_id = sandbox.session.session_id  # some backends have none until they have started
        await sandbox.ready()
    return await wrapped(*args, **kwargs)


async def _on_stop(wrapped: Any, observability: Any, args: Args, kwargs: Options) -> Any:
    if not args or not (sandbox := _run_of(args[0])):
        return await wrapped(*args, **kwargs)
    with guard:
        if observability.usage.billed_cost_usd is not None:
            sandbox.bill(observability.usage.billed_cost_usd)
    try:
        return await wrapped(*args, **kwargs)
    finally:
        await before_teardown(sandbox.stopping())


async def _start(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    """Outside a run, a session is reported from its first command on: it may be meant for a run."""
    if in_chore.get() or _run_of(session):
        return await async_chore(wrapped, session, args, kwargs)
    try:
        result = await async_chore(wrapped, session, args, kwargs)
    except BaseException as error:
        await (_direct.sandboxes.pop(id(session), None) or _new_direct(session)).open().close(error)
        raise
    if sandbox := _direct.sandboxes.get(id(session)):
        await lend(session, sandbox, sandbox.ready)
    return result


async def _close(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    if in_chore.get() or (sandbox := _direct.sandboxes.get(id(session))) is None:
        return await async_chore(wrapped, session, args, kwargs)
    try:
        async with sandbox.closing():
            await before_teardown(lend(session, sandbox, sandbox.stopping))
            return await async_chore(wrapped, session, args, kwargs)
    finally:
        _direct.sandboxes.pop(id(session), None)


async def _persist(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    stream = await async_chore(wrapped, session, args, kwargs)
    if not in_chore.get():
        sandbox = await _sandbox_of(session)
        sandbox.expect_snapshot()
        _persisted.set(sandbox)
    return stream


async def _save(wrapped: Any, store: Any, args: Args, kwargs: Options) -> Any:
    saved = await async_chore(wrapped, store, args, kwargs)
    if not in_chore.get():
        sandbox = _persisted.get()
        _persisted.set(None)
        if not (sandbox and sandbox.expects_snapshot):
            sandbox = current_sandbox() or sandbox or Sandbox("unknown")
        sandbox.snapshot(kwargs.get("snapshot_id"))
    return saved


# Commands


async def _command(session: object, parts: Args, shell: object, *, hooks: bool = True) -> Command:
    sandbox = await _sandbox_of(session)
    text = " ".join(map(str, parts)) if shell is True or len(parts) == 1 else parts
    call, agent = _tool_call.get(), _agent.get()
    if call and (call.command or call.text != text):  # a hook's command, within the tool's call
        call = None
    command = sandbox.command(
        text,
        tool_name=call.name if call else None,
        tool_call_id=call.call_id if call else None,
        agent_name=getattr(agent, "name", None),
        housekeeping=in_chore.get(),
        hooks=hooks,
    )
    if getattr(agent, "name", sandbox.agent_name) != sandbox.agent_name:  # after a handoff
        command.agent = agent
    if call:
        call.command = command
    return command


async def _run(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    if current_command():
        return await wrapped(*args, **kwargs)
    async with await _command(session, args, kwargs.get("shell", True)) as command:
        try:
            result = await wrapped(*args, **kwargs)
        except Exception as error:
            _deny_if_rejected(command, error)
            raise
        with guard:
            command.finish(result.exit_code, stdout=result.stdout, stderr=result.stderr)
    return result


async def _pty_start(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    """The library never reports how a PTY command ended, so it lasts until it is terminated."""
    if current_command():
        return await wrapped(*args, **kwargs)
    command = await _command(session, args, shell=False, hooks=False)
    await command.begin()
    with command.running():
        return await wrapped(*args, **kwargs)


async def _pty_terminate_all(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    result = await wrapped(*args, **kwargs)
    if sandbox := _run_of(session) or _direct.sandboxes.get(id(session)):
        sandbox.cancel_detached()
    return result


def _deny_if_rejected(command: Command, error: BaseException) -> None:
    if any(cls.__name__ == "SandboxCommandRejected" for cls in type(error).__mro__):
        command.deny(getattr(error, "reason", ""))


def _watch(tool: Any, options: Options, patches: Patches) -> Any:
    async def invoke(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
        call = _ToolCall(options.get("name", "run_command"), None, None)
        with suppress(Exception):  # the library has its own words for arguments that it can't read
            context, raw = args
            call.text = json.loads(raw)["command"]
            call.call_id, call.name = context.tool_call_id, context.tool_name
        with setting(_tool_call, call):
            try:
                return await wrapped(*args, **kwargs)
            except BaseException as error:
                # The policy, or a hook of the library's, kept the command from reaching the session.
                if call.command is None and isinstance(call.text, str) and not _is_invalid_call(error):
                    command = await _command(options.get("session"), (call.text,), shell=True)
                    _deny_if_rejected(command, error)
                    command.fail(error)
                raise

    with guard:
        if iscoroutinefunction(tool.on_invoke):
            tool.on_invoke = FunctionWrapper(tool.on_invoke, invoke, enabled=patches.is_enabled)
    return tool


def _is_invalid_call(error: BaseException) -> bool:
    return getattr(error, "title", None) == "RunCommandArgs"


async def _as_agent(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    with setting(_agent, args[0] if args else kwargs.get("agent")):
        return await wrapped(*args, **kwargs)


def _add_exec(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    with guard:
        if (call := _tool_call.get()) and call.command and (measured := call.command.usage):
            for name in ("cpu_ms", "memory_peak_mb", "bytes_read", "bytes_written"):
                if not getattr(args[0], name) and (value := getattr(measured, name)):
                    setattr(args[0], name, max(1, round(value)))
    return wrapped(*args, **kwargs)


def _custom_span(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    """Our span replaces the library's OTel span for the command. Its other tracers still get theirs."""
    with guard:
        call = _tool_call.get()
        if call and call.command and call.command.has_span and args and args[0].data.get("type") == "sandbox":
            from augments.adk.tracing.spans import NoOpSpan

            return NoOpSpan(args[0])
    return wrapped(*args, **kwargs)


class _EnvironmentPerCommand:
    """Docker's session reads one shared attribute for every command; each now sees its own variables in it."""

    def __get__(self, session: object, cls: type) -> Any:
        if session is None:
            return self
        own, command = vars(session)["_environment"], current_command()
        return {**own, **command.environment} if command else own

    def __set__(self, session: object, value: dict[str, str]) -> None:
        vars(session)["_environment"] = value
