"""A command's way from the model's tool call to the session, and each place at which it can be refused."""

import json
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import iscoroutinefunction
from typing import Any

from sandtrace._hosts.augments_adk import sessions
from sandtrace._hosts.patching import Patches
from sandtrace._hosts.translate import Args, Options, argument, in_chore, script_or_argv, setting
from sandtrace._sandbox.command import Command, current_command
from sandtrace._sandbox.guard import guard
from sandtrace._sandbox.session import Sandbox
from sandtrace._sandbox.wrapping import FunctionWrapper

_REFUSALS = {"SandboxCommandRejected", "ToolGuardrailTripwireTriggered", "ToolNotPermittedForTenant"}


@dataclass
class _Request:
    """A call of any tool, while the library's executor has it."""

    agent: Any
    reached_tool: bool = False


@dataclass
class _ToolCall:
    name: str | None
    call_id: str | None
    text: object
    command: Command | None = None


_tool_call: ContextVar[_ToolCall | None] = ContextVar("sandtrace.augments.tool_call", default=None)
_request: ContextVar[_Request | None] = ContextVar("sandtrace.augments.request", default=None)


def _command(sandbox: Sandbox, text: Any, call: _ToolCall | None, agent: Any, *, hooks: bool = True) -> Command:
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


async def _command_in(session: object, parts: Args, shell: object, *, hooks: bool = True) -> Command:
    sandbox = await sessions.sandbox_of(session)
    text = " ".join(map(str, parts)) if shell is True or len(parts) == 1 else parts
    call, request = _tool_call.get(), _request.get()
    if call and (call.command or call.text != text):  # a hook's command, within the tool's call
        call = None
    line = script_or_argv([*shell, *parts]) if isinstance(shell, list) else text
    return _command(sandbox, line, call, request and request.agent, hooks=hooks)


async def run(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    if current_command():
        return await wrapped(*args, **kwargs)
    async with await _command_in(session, args, kwargs.get("shell", True)) as command:
        try:
            result = await wrapped(*args, **kwargs)
        except Exception as error:
            _deny_if_rejected(command, error)
            raise
        with guard:
            command.finish(result.exit_code, stdout=result.stdout, stderr=result.stderr)
    return result


async def pty_start(wrapped: Any, session: Any, args: Args, kwargs: Options) -> Any:
    """The library never reports how a PTY command ended, so it lasts until it is terminated."""
    if current_command():
        return await wrapped(*args, **kwargs)
    command = await _command_in(session, args, shell=False, hooks=False)
    await command.begin()
    with command.running():
        return await wrapped(*args, **kwargs)


def _deny_if_rejected(command: Command, error: BaseException) -> None:
    if any(cls.__name__ in _REFUSALS for cls in type(error).__mro__):
        command.deny(getattr(error, "reason", None) or str(error))


def watch(tool: Any, options: Options, patches: Patches) -> Any:
    async def invoke(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
        call = _ToolCall(options.get("name", "run_command"), None, None)
        if request := _request.get():
            request.reached_tool = True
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
                    command = await _command_in(options.get("session"), (call.text,), shell=True)
                    _deny_if_rejected(command, error)
                    command.fail(error)
                raise

    with guard:
        if iscoroutinefunction(tool.on_invoke):
            tool.on_invoke = FunctionWrapper(tool.on_invoke, invoke, enabled=patches.is_enabled)
            tool.on_invoke._self_session = options.get("session")  # the prefix keeps it on the wrapper
    return tool


def _is_invalid_call(error: BaseException) -> bool:
    return getattr(error, "title", None) == "RunCommandArgs"


async def execute_tool_call(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    """Permission checks, guardrails and middleware can answer in the tool's place."""
    request = _Request(argument(args, kwargs, 0, "agent"))
    call = argument(args, kwargs, 1, "tool_call") or kwargs.get("approved_tool")
    try:
        with setting(_request, request):
            result = await wrapped(*args, **kwargs)
    except BaseException as error:
        if not request.reached_tool and (command := _asked_for(request.agent, call)):
            _deny_if_rejected(command, error)
            command.fail(error)
        raise
    answer = result[0] if isinstance(result, tuple) else getattr(result, "output", None)  # none awaits approval
    if answer is not None and not request.reached_tool and (command := _asked_for(request.agent, call)):
        command.deny(answer)
    return result


def resume_streamed(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    """A person's rejection is final once the run resumes."""
    with guard:
        for call, message in argument(args, kwargs, 1, "state").rejected_tools:
            if command := _asked_for(argument(args, kwargs, 0, "agent"), call):
                command.deny(message or "approval was refused")
    return wrapped(*args, **kwargs)


async def resume(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    return await resume_streamed(wrapped, None, args, kwargs)


def _asked_for(agent: Any, call: Any) -> Command | None:
    """The command in a fresh or a deferred tool call, if it is a well-formed call of a command tool."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        is_fresh = hasattr(call, "call_id")
        name, call_id = (call.name, call.call_id) if is_fresh else (call.tool_name, call.tool_call_id)
        tools = {getattr(tool, "name", None): tool for tool in agent.tools}
        session = tools[name].on_invoke._self_session
        if isinstance(text := json.loads(call.arguments if is_fresh else call.raw_arguments)["command"], str):
            return _command(sessions.find(session), text, _ToolCall(name, call_id, text), agent)
    return None


def add_exec(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    with guard:
        if (call := _tool_call.get()) and call.command and (measured := call.command.usage):
            for name in ("cpu_ms", "memory_peak_mb", "bytes_read", "bytes_written"):
                if not getattr(args[0], name) and (value := getattr(measured, name)):
                    setattr(args[0], name, max(1, round(value)))
    return wrapped(*args, **kwargs)


def custom_span(wrapped: Any, _: Any, args: Args, kwargs: Options) -> Any:
    """Our span replaces the library's OTel span for the command. Its other tracers still get theirs."""
    with guard:
        call = _tool_call.get()
        if call and call.command and call.command.has_span and args and args[0].data.get("type") == "sandbox":
            from augments.adk.tracing.spans import NoOpSpan

            return NoOpSpan(args[0])
    return wrapped(*args, **kwargs)


class EnvironmentPerCommand:
    """A session reads one shared attribute for every command; each now sees its own variables in it.

    The local backend needs this on uvloop, which starts its processes out of the meter's sight.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, session: object, cls: type) -> Any:
        if session is None:
            return self
        own, command = vars(session)[self._name], current_command()
        return {**own, **command.environment} if command else own

    def __set__(self, session: object, value: dict[str, str]) -> None:
        vars(session)[self._name] = value
