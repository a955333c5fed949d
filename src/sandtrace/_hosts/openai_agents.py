"""OpenAI Agents SDK: a backend's session is the session, and its `exec` and `pty_exec_start` are commands.

Commands are caught at the backend, since the library's own bypass the `SandboxSession` around it.
"""

import json
import re
import sys
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from types import FrameType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sandtrace._hosts.lifetimes import Lifetimes, lend
from sandtrace._hosts.patching import Patches, Wrapper
from sandtrace._hosts.translate import (
    Args,
    Options,
    async_chore,
    in_chore,
    manifest_hash,
    runs_its_input,
    script_or_argv,
    setting,
    wrap_implementations,
)
from sandtrace._sandbox.background import before_teardown
from sandtrace._sandbox.command import Command, current_command
from sandtrace._sandbox.guard import guard
from sandtrace._sandbox.session import Sandbox

_SHELL_TOOL = "agents.sandbox.capabilities.tools.shell_tool"
_LIBRARY = ("agents.sandbox.", "agents.extensions.sandbox.")
_RELAYS = ("sandtrace.", "wrapt.", "agents.sandbox._mount_security", "agents.sandbox.session.sandbox_session")
_WORKDIR = re.compile(r"\Acd (?:[\w@%+=:,./-]+|'[^']*') \|\| exit\n")  # how the tool passes a working directory


class _Run(NamedTuple):
    config: Any
    context: Any
    agent: Any


class _Terminal(NamedTuple):
    command: Command
    output: list[bytes]
    runs_its_input: bool


class _Session(Sandbox):
    """The core's handle, with what has to be remembered between the library's calls."""

    def __init__(self, backend_id: str) -> None:
        super().__init__(backend_id)
        self.terminals: dict[int, _Terminal] = {}
        self.handled_outside = sys.exception()
        self.error: BaseException | None = None
        with guard:
            from agents import RunConfig
            from agents.sandbox.errors import ExecTimeoutError

            self.timeouts = (ExecTimeoutError,)
            config = run.config if (run := _run.get()) else RunConfig()  # its defaults come from the environment
            self.capture_command &= bool(config.trace_include_sensitive_data)
            self.traced = not config.tracing_disabled or self.settings.spans == "always"
        self.join(_run.get())

    def join(self, run: _Run | None) -> "_Session":
        if run:
            with guard:
                self.context, self.agent, self.agent_name = run.context, run.agent, run.agent.name
                self.capture_command &= bool(run.config.trace_include_sensitive_data)
        return self

    def describe(self, backend: Any) -> "_Session":
        self.local = any(cls.__name__ == "UnixLocalSandboxSession" for cls in type(backend).__mro__)
        with guard:
            self.backend_id, self.sandbox_id = backend.state.type, str(backend.state.session_id)
            # The local backend writes a new temporary folder into the root.
            self.manifest_hash = manifest_hash(backend.state.manifest.model_copy(update={"root": ""}))
        return self


_run: ContextVar[_Run | None] = ContextVar("sandtrace.openai.run", default=None)
_tool_call: ContextVar[Any] = ContextVar("sandtrace.openai.tool_call", default=None)
_creating: ContextVar[_Session | None] = ContextVar("sandtrace.openai.creating", default=None)
_configs: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
_lifetimes = Lifetimes(lambda backend: _Session(type(backend).__name__).describe(backend))


def patch(module: ModuleType, patches: Patches) -> None:
    match module.__name__.rpartition(".")[2]:
        case "base_sandbox_session":
            wrappers: dict[str, Wrapper] = {"start": _start, "stop": _stop, "shutdown": _shutdown}
            wrappers |= {"persist_workspace": _persist_workspace, "exec": _exec, "pty_exec_start": _pty_start}
            wrappers |= {"pty_write_stdin": _pty_write, "pty_terminate_all": _pty_terminate_all}
            wrap_implementations(module.BaseSandboxSession, wrappers, patches)
            patches.on_undo(_lifetimes.close_all)
        case "sandbox_client":
            wrap_implementations(module.BaseSandboxClient, {"create": _create, "resume": _create}, patches)
        case "snapshot_lifecycle":
            patches.wrap(module, "persist_snapshot", _persist_snapshot)
        case "runtime":
            patches.wrap(module.SandboxRuntime, "__init__", _remember_config)
            patches.wrap(module.SandboxRuntime, "prepare_agent", _prepare_agent)
        case "tool_execution":
            patches.wrap(module, "_invoke_function_tool_with_metadata", _invoke_tool)
            patches.wrap(module, "_execute_tool_input_guardrails", _guardrails)
            patches.wrap(module, "resolve_approval_rejection_message", _rejection)
        case "shell_tool":
            patches.wrap(module.ExecCommandTool, "_prepare_command", _prepare_command)
        case "_processor":
            patches.wrap(module.OpenInferenceTracingProcessor, "on_span_start", _openinference_span)


# The session


def _backend(session: Any) -> Any:
    return getattr(session, "_inner", session) if type(session).__name__ == "SandboxSession" else session


def _session_of(session: Any) -> _Session:
    backend = _backend(session)
    if creating := _creating.get():
        _lifetimes.bind(backend, creating.describe(backend))
    return _lifetimes.of(backend).join(_run.get())


async def _create(wrapped: Any, client: Any, args: Args, kwargs: Options) -> Any:
    if _creating.get():
        return await wrapped(*args, **kwargs)
    sandbox = _Session(getattr(client, "backend_id", type(client).__name__)).open()
    with setting(_creating, sandbox):
        try:
            session = await async_chore(wrapped, client, args, kwargs)
        except BaseException as error:
            await sandbox.close(error)
            raise
        _session_of(session)
    return session


async def _start(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    if in_chore.get():
        return await wrapped(*args, **kwargs)
    if not (sandbox := _session_of(session)).is_open:  # started again after a shutdown
        backend = _backend(session)
        del _lifetimes.sandboxes[id(backend)]
        sandbox = _lifetimes.bind(backend, _Session(sandbox.backend_id).describe(backend).open())
    try:
        result = await async_chore(wrapped, session, args, kwargs)
    except BaseException as error:
        await sandbox.close(error)
        raise
    await lend(session, sandbox, sandbox.ready)
    return result


async def _stop(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    """The library's `stop` only persists the workspace, and its runner hides a failure to."""
    sandbox = _session_of(session)
    sandbox.error = None
    try:
        return await async_chore(wrapped, session, args, kwargs)
    except BaseException as error:
        sandbox.error = error
        raise


async def _shutdown(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    if in_chore.get():
        return await wrapped(*args, **kwargs)
    sandbox = _session_of(session)
    # The library tells a session nothing of the exception that ends its run, but shuts it down while that is handled.
    error = sandbox.error if sys.exception() is sandbox.handled_outside else sys.exception()
    try:
        await _end_terminals(sandbox, _backend(session))
        await before_teardown(lend(session, sandbox, sandbox.stopping))
        return await async_chore(wrapped, session, args, kwargs)
    except BaseException as failure:
        error = failure
        raise
    finally:
        sandbox.error = sandbox.handled_outside = None
        await sandbox.close(error)


async def _persist_workspace(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    archive = await async_chore(wrapped, session, args, kwargs)
    if not in_chore.get():
        _session_of(session).snapshot()
    return archive


async def _persist_snapshot(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    result = await async_chore(wrapped, None, args, kwargs)
    with guard:
        if (snapshot := args[0].state.snapshot).type != "noop":
            _session_of(args[0]).snapshot(snapshot.id)
    return result


def _remember_config(wrapped: Any, runtime: Any, args: Args, kwargs: Options) -> Any:
    _configs[runtime] = kwargs.get("run_config")
    return wrapped(*args, **kwargs)


async def _prepare_agent(wrapped: Any, runtime: Any, args: Args, kwargs: Options) -> Any:
    config, agent = _configs.get(runtime), kwargs.get("current_agent")
    if config is None or not hasattr(agent, "capabilities"):  # no sandbox agent
        return await wrapped(*args, **kwargs)
    with setting(_run, _Run(config, kwargs.get("context_wrapper"), agent)):
        prepared = await wrapped(*args, **kwargs)
        if session := getattr(runtime, "current_session", None):
            sandbox = _session_of(session)
            await lend(session, sandbox, sandbox.ready)  # the program may have handed in one that is running
    return prepared


# Commands


async def _command(backend: Any, parts: Args, shell: object, *, terminal: bool = False) -> Command:
    caller = _caller()
    housekeeping = in_chore.get() or (caller != _SHELL_TOOL and caller.startswith(_LIBRARY))
    sandbox = _session_of(backend)
    if not housekeeping:
        await lend(backend, sandbox, sandbox.ready)
    text: Any = parts
    if shell and len(parts) == 1:
        line = _WORKDIR.sub("", str(parts[0])) if caller == _SHELL_TOOL else str(parts[0])
        text = script_or_argv([*shell, line]) if isinstance(shell, list) else line
    hooks = not terminal or caller == _SHELL_TOOL
    return _in_tool_call(sandbox, text, _tool_call.get(), housekeeping=housekeeping, hooks=hooks)


def _in_tool_call(sandbox: Sandbox, text: Any, call: Any, **options: bool) -> Command:
    if not hasattr(call, "run_config"):
        return sandbox.command(text, **options)  # type: ignore[arg-type]
    command = sandbox.command(
        text,
        tool_name=call.tool_name,
        tool_call_id=call.tool_call_id,
        agent_name=getattr(call.agent, "name", None),
        capture_command=getattr(call.run_config, "trace_include_sensitive_data", True),
        **options,
    )
    command.context, command.agent = call, call.agent
    return command


def _caller() -> str:
    """The module that asked for the command. The library runs its own through the same methods as everyone."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_RELAYS):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")) if frame else ""


async def _exec(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    if current_command() or _backend(session) is not session:
        return await wrapped(*args, **kwargs)
    async with await _command(session, args, kwargs.get("shell", True)) as command:
        result = await wrapped(*args, **kwargs)
        with guard:
            command.finish(result.exit_code, stdout=result.stdout, stderr=result.stderr)
    return result


async def _pty_start(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    if current_command() or _backend(session) is not session:
        return await wrapped(*args, **kwargs)
    command = await _command(session, args, kwargs.get("shell", True), terminal=True)
    await command.begin()
    with command.running():
        update = await wrapped(*args, **kwargs)
    if update.exit_code is None and update.process_id is not None:
        interprets = runs_its_input(_WORKDIR.sub("", " ".join(map(str, args))))
        _session_of(session).terminals[update.process_id] = _Terminal(command, [update.output], interprets)
    else:
        command.finish(update.exit_code, stdout=update.output)
        await command.ended()
    return update


async def _pty_write(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    sandbox, number, typed = _session_of(session), kwargs.get("session_id", 0), str(kwargs.get("chars", ""))
    if current_command() or _backend(session) is not session or not (terminal := sandbox.terminals.get(number)):
        return await wrapped(*args, **kwargs)
    is_command = terminal.runs_its_input and typed.strip()
    async with _in_tool_call(sandbox, typed.strip(), _tool_call.get(), hooks=False) if is_command else nullcontext():
        update = await wrapped(*args, **kwargs)
    terminal.output.append(update.output)
    if update.exit_code is not None and number in sandbox.terminals:
        del sandbox.terminals[number]
        terminal.command.finish(update.exit_code, stdout=b"".join(terminal.output))
        await terminal.command.ended()
    return update


async def _pty_terminate_all(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    await _end_terminals(_session_of(session), _backend(session))
    return await wrapped(*args, **kwargs)


async def _end_terminals(sandbox: _Session, backend: Any) -> None:
    """A command may have printed, or ended by itself, since the agent last asked."""
    while sandbox.terminals:
        number, (command, output, _) = sandbox.terminals.popitem()
        entry = getattr(backend, "_pty_processes", {}).get(number)
        code = getattr(getattr(entry, "process", None), "returncode", getattr(entry, "exit_code", None))
        with guard:
            printed = b"".join([*output, *getattr(entry, "output_chunks", ())])
            command.finish(code, outcome="cancelled" if code is None else None, stdout=printed)
        if code is not None:
            await before_teardown(command.ended())


async def _invoke_tool(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    with setting(_tool_call, kwargs.get("context")):
        return await wrapped(*args, **kwargs)


def _prepare_command(wrapped: Any, tool: Any, args: Args, kwargs: Options) -> Any:
    """The tool refuses a working directory outside the workspace."""
    try:
        return wrapped(*args, **kwargs)
    except Exception as error:
        with guard:
            _in_tool_call(_session_of(tool.session), args[0].cmd, _tool_call.get()).deny(str(error))
        raise


async def _guardrails(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    try:
        reason = await wrapped(*args, **kwargs)
    except Exception as error:
        _deny_guarded(kwargs, str(error))
        raise
    if reason is not None:
        _deny_guarded(kwargs, reason)
    return reason


def _deny_guarded(kwargs: Options, reason: str) -> None:
    with guard:
        tool, call = kwargs["func_tool"], kwargs["tool_context"]
        if getattr(tool, "tool_name", None) == "exec_command":
            _in_tool_call(_session_of(tool.session), _typed(call.tool_arguments), call).deny(reason)


async def _rejection(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    reason = await wrapped(*args, **kwargs)
    with guard:
        if kwargs["tool_name"] == "exec_command":
            runs = [s for s in list(_lifetimes.sandboxes.values()) if s.context is kwargs["context_wrapper"]]
            for sandbox in runs[-1:]:
                text = _typed(kwargs["tool_call"].arguments)
                sandbox.command(text, tool_name="exec_command", tool_call_id=kwargs["call_id"]).deny(reason)
    return reason


def _typed(arguments: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(arguments)["cmd"])
    return arguments


def _openinference_span(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    """Our span replaces the OTel copy of the library's span for a command. The library's own trace keeps it."""
    data = args[0].span_data if args else None
    if getattr(data, "type", None) == "custom" and getattr(data, "name", None) == "sandbox.exec":
        return None
    return wrapped(*args, **kwargs)
