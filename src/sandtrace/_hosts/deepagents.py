"""deepagents: a backend object is the session, and its outermost `execute` or `aexecute` is a command."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from opentelemetry import trace

from sandtrace._hosts.lifetimes import Lifetimes, lend
from sandtrace._hosts.patching import Patches, Wrapper
from sandtrace._hosts.translate import (
    Args,
    Options,
    argument,
    async_chore,
    chore,
    in_chore,
    metered_if_from,
    setting,
    wrap_implementations,
)
from sandtrace._sandbox.command import Command, current_command
from sandtrace._sandbox.guard import guard
from sandtrace._sandbox.session import Sandbox

_FILE_OPERATIONS = ("ls", "read", "write", "edit", "delete", "grep", "glob", "upload_files", "download_files")
_LOCAL = "deepagents.backends.local_shell"
_TIMEOUT = 124
_COULD_NOT_RUN = re.compile(r"Error(?: executing command \((\w+)\))?: (.*)", re.DOTALL)


@dataclass
class _ToolCall:
    request: Any
    reached_a_backend: bool = False


_current_call: ContextVar[_ToolCall | None] = ContextVar("sandtrace.deepagents.tool_call", default=None)
_lifetimes = Lifetimes(lambda backend: _describe(backend))


def patch(module: ModuleType, patches: Patches) -> None:
    match module.__name__.rpartition(".")[2]:
        case "protocol":
            _patch_backends(module.SandboxBackendProtocol, patches)
        case "filesystem":
            patches.wrap(module.FilesystemMiddleware, "wrap_tool_call", _tool_call)
            patches.wrap(module.FilesystemMiddleware, "awrap_tool_call", _atool_call)
        case "graph":
            patches.wrap(module.HumanInTheLoopMiddleware, "_process_decision", _decision)


def _patch_backends(base: type, patches: Patches) -> None:
    wrappers: dict[str, Wrapper] = {}
    # With offloading, `execute` only sees a script around the command, which always succeeds.
    for name in ("execute", "execute_with_offload"):
        wrappers |= {name: _execute, f"a{name}": _aexecute}
    for name in _FILE_OPERATIONS:
        wrappers |= {name: chore, f"a{name}": async_chore}
    wrap_implementations(base, wrappers, patches)
    patches.on_undo(_lifetimes.close_all)


def _execute(wrapped: Any, backend: Any, args: Args, kwargs: Options) -> Any:
    if delegating := current_command():
        with metered_if_from(_LOCAL, wrapped, delegating):
            return wrapped(*args, **kwargs)
    sandbox = _lifetimes.of(backend)
    lend(backend, sandbox, sandbox.ready).wait()
    with _under_the_tool_span(), _command(sandbox, args, kwargs) as command, metered_if_from(_LOCAL, wrapped, command):
        return _finish(command, wrapped(*args, **kwargs))


async def _aexecute(wrapped: Any, backend: Any, args: Args, kwargs: Options) -> Any:
    if current_command():
        return await wrapped(*args, **kwargs)
    sandbox = _lifetimes.of(backend)
    await lend(backend, sandbox, sandbox.ready)
    with _under_the_tool_span():
        async with _command(sandbox, args, kwargs) as command:
            return _finish(command, await wrapped(*args, **kwargs))


def _describe(backend: Any) -> Sandbox:
    try:
        sandbox_id = backend.id
    except Exception:  # the protocol's own raises
        sandbox_id = None
    return Sandbox(type(backend).__name__, sandbox_id=sandbox_id)


def _command(sandbox: Sandbox, args: Args, kwargs: Options) -> Command:
    names: Options = {}
    runtime = None
    if call := _current_call.get():
        call.reached_a_backend = True
        with guard:
            names, runtime = _names(call.request.tool_call), call.request.runtime
            names["agent_name"] = runtime.config.get("metadata", {}).get("lc_agent_name")
    command = sandbox.command(str(argument(args, kwargs, 0, "command")), housekeeping=in_chore.get(), **names)
    command.context = runtime
    return command


def _names(tool_call: Any) -> Options:
    return {"tool_name": tool_call["name"], "tool_call_id": tool_call["id"]}


def _finish(command: Command, result: Any) -> Any:
    with guard:
        response = getattr(result, "response", result)
        code, output = response.exit_code, response.output
        # The local backend adds this line whenever the code is the process's own.
        printed = output.removesuffix(f"\n\nExit code: {code}")
        if code == _TIMEOUT and printed == output:
            command.finish(outcome="timeout")
        elif code == 1 and printed == output and command.is_metered and (failure := _COULD_NOT_RUN.fullmatch(output)):
            command.fail(type(failure[1] or "ValueError", (Exception,), {})(failure[2]))
        else:
            stdout, _, stderr = ("" if printed == "<no output>" else f"\n{printed}").partition("\n[stderr] ")
            command.finish(code, stdout=stdout[1:], stderr=stderr.replace("\n[stderr] ", "\n"))
    return result


@contextmanager
def _under_the_tool_span() -> Iterator[None]:
    """OpenInference makes none of its LangChain spans current, and has to be asked for the tool's."""
    span: Any = None
    if openinference := sys.modules.get("openinference.instrumentation.langchain"):
        with guard:
            if openinference.LangChainInstrumentor().is_instrumented_by_opentelemetry:
                span = openinference.get_current_span()
    # A span that the tool has opened since is the closer parent.
    if span is None or getattr(trace.get_current_span(), "start_time", 0) > getattr(span, "start_time", 0):
        yield
        return
    with trace.use_span(span, record_exception=False, set_status_on_exception=False):
        yield


def _tool_call(wrapped: Any, middleware: Any, args: Args, kwargs: Options) -> Any:
    with setting(_current_call, call := _ToolCall(argument(args, kwargs, 0, "request"))):
        return _deny_if_refused(middleware, call, wrapped(*args, **kwargs))


async def _atool_call(wrapped: Any, middleware: Any, args: Args, kwargs: Options) -> Any:
    with setting(_current_call, call := _ToolCall(argument(args, kwargs, 0, "request"))):
        return _deny_if_refused(middleware, call, await wrapped(*args, **kwargs))


def _deny_if_refused(middleware: Any, call: _ToolCall, answer: Any) -> Any:
    """The tool turns down too long a timeout, and a later middleware may answer in the tool's place."""
    with guard:
        refused = not call.reached_a_backend and getattr(answer, "status", None) == "error"
        if refused and any(call.request.tool is tool for tool in middleware.tools):
            _deny(call.request.tool_call, answer.text)
    return answer


def _decision(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    result = wrapped(*args, **kwargs)
    with guard:
        decision, call = argument(args, kwargs, 0, "decision"), argument(args, kwargs, 1, "tool_call")
        if decision["type"] == "reject":
            _deny(call, decision.get("message") or "rejected by a reviewer")
    return result


def _deny(tool_call: Any, reason: str) -> None:
    """No backend has heard of the command, so the violation names none."""
    if tool_call["name"] == "execute" and "command" in tool_call["args"]:
        Sandbox("unknown").command(str(tool_call["args"]["command"]), **_names(tool_call)).deny(reason)
