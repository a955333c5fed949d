"""Inspect: each sandbox of a sample is a session, and every `exec` of its provider is a command.

The provider is wrapped rather than the proxy around it. That also covers what `as_type` hands out, and keeps our
variables out of the eval's log.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from anyio import CancelScope

from sandtrace._hosts.lifetimes import Lifetimes, lend
from sandtrace._hosts.patching import Patches
from sandtrace._hosts.translate import (
    Args,
    Options,
    argument,
    async_chore,
    in_chore,
    metered_if_from,
    runs_its_input,
    script_or_argv,
    setting,
    wrap_implementations,
)
from sandtrace._sandbox.command import Command, current_command
from sandtrace._sandbox.guard import guard
from sandtrace._sandbox.session import Sandbox

_INPUT, _ENV = 1, 3  # positions in `exec`
_LOCAL = "inspect_ai.util._sandbox.local"


@dataclass
class _Sample:
    sample: Any
    exits: AsyncExitStack
    sandboxes: dict[int, Sandbox] = field(default_factory=dict)  # by the identity of their provider object
    unclaimed: Sandbox | None = None  # covers the start, until there is a provider object
    starting: bool = False


_sample: ContextVar[_Sample | None] = ContextVar("sandtrace.inspect.sample", default=None)
_tool_call: ContextVar[Any] = ContextVar("sandtrace.inspect.tool_call", default=None)
_outside_samples = Lifetimes(lambda provider: _describe(type(provider)))


def patch(module: ModuleType, patches: Patches) -> None:
    match module.__name__.rpartition(".")[2]:
        case "environment":
            wrappers = {"exec": _exec, "read_file": async_chore, "write_file": async_chore}
            wrap_implementations(module.SandboxEnvironment, wrappers, patches)
            patches.on_undo(_outside_samples.close_all)
        case "context":
            patches.wrap(module, "init_sandbox_environments_sample", _start)
            patches.wrap(module, "sandbox_with", async_chore)
            patches.wrap(module, "sandbox_with_injection", async_chore)
        case "sandbox":
            patches.wrap(module, "sandboxenv_context", lambda call, _, a, k: _bracket(call(*a, **k), a, k))
        case "_call_tools":
            patches.wrap(module, "call_tool", _call_tool)


@asynccontextmanager
async def _bracket(inner: Any, args: Args, kwargs: Options) -> AsyncIterator[None]:
    async with AsyncExitStack() as exits:
        sample = _Sample(argument(args, kwargs, 4, "sample"), exits)
        exits.enter_context(setting(_sample, sample))
        await exits.enter_async_context(inner)
        exits.push_async_callback(_stopping, sample)
        for sandbox in list(sample.sandboxes.values()):
            await sandbox.ready()
        if default := next(iter(sample.sandboxes.values()), None):
            exits.enter_context(default.active())
        yield


async def _stopping(sample: _Sample) -> None:
    with CancelScope(shield=True):  # in a cancelled sample, every await raises
        for sandbox in list(sample.sandboxes.values()):
            await sandbox.stopping()


async def _start(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    if (sample := _sample.get()) is None:
        return await wrapped(*args, **kwargs)
    sample.unclaimed = await _open(sample, argument(args, kwargs, 0, "sandboxenv_type"))
    sample.starting = True
    try:
        proxies = await wrapped(*args, **kwargs)
    finally:
        sample.starting = False
    with guard:
        for name, proxy in proxies.items():
            sandbox = await _claim(sample, proxy._sandbox)
            sandbox.sandbox_id, sandbox.session = f"{sample.sample.id}/{name}", proxy
    return proxies


async def _open(sample: _Sample, provider_type: type) -> Sandbox:
    sandbox = _describe(provider_type).open()
    sandbox.context = sample.sample
    await sample.exits.enter_async_context(sandbox.closing())
    return sandbox


async def _claim(sample: _Sample, provider: object) -> Sandbox:
    if id(provider) not in sample.sandboxes:
        unclaimed, sample.unclaimed = sample.unclaimed, None
        sample.sandboxes[id(provider)] = unclaimed or await _open(sample, type(provider))
    return sample.sandboxes[id(provider)]


def _describe(provider_type: type) -> Sandbox:
    registered = getattr(getattr(provider_type, "__registry_info__", None), "name", None)
    name: str = registered or getattr(provider_type, "__name__", "unknown")
    return Sandbox(name.rpartition("/")[2])


async def _exec(wrapped: Any, provider: Any, args: Args, kwargs: Options) -> Any:
    if type(provider).__name__ == "SandboxEnvironmentProxy":
        # The library keeps its polling out of the transcript.
        with setting(in_chore, in_chore.get() or not getattr(provider, "_events_enabled", lambda: True)()):
            return await wrapped(*args, **kwargs)
    if delegating := current_command():
        with metered_if_from(_LOCAL, wrapped, delegating):
            return await wrapped(*args, **kwargs)
    text = _text(argument(args, kwargs, 0, "cmd"), argument(args, kwargs, _INPUT, "input"))
    async with await _command(provider, text) as command:
        if wrapped.__module__ != _LOCAL:
            args, kwargs = _with_variables(args, kwargs, command.environment)
        with metered_if_from(_LOCAL, wrapped, command):
            result = await wrapped(*args, **kwargs)
        with guard:
            command.finish(result.returncode, stdout=result.stdout, stderr=result.stderr)
    return result


def _text(argv: Any, fed: object) -> Any:
    """A script that comes as input, as the `python` tool's does, is part of the command. Other input is data."""
    text = script_or_argv(argv)
    if fed:
        with guard:
            line = text if isinstance(text, str) else " ".join(text)
            if runs_its_input(line):
                return f"{line} <<'EOF'\n{fed.decode(errors='replace') if isinstance(fed, bytes) else fed}\nEOF"
    return text


def _with_variables(args: Args, kwargs: Options, variables: dict[str, str]) -> tuple[Args, Options]:
    if not variables:
        return args, kwargs
    env = {**variables, **(argument(args, kwargs, _ENV, "env") or {})}
    return ((*args[:_ENV], env, *args[_ENV + 1 :]), kwargs) if len(args) > _ENV else (args, {**kwargs, "env": env})


async def _command(provider: object, text: Any) -> Command:
    sample, call = _sample.get(), _tool_call.get()
    starting = bool(sample and sample.starting)
    if sample and (starting or id(provider) in sample.sandboxes):
        sandbox = await _claim(sample, provider)
    else:
        sandbox = _outside_samples.of(provider)
        await lend(provider, sandbox, sandbox.ready)
    return sandbox.command(text, housekeeping=starting or in_chore.get(), **_names(call))


def _names(call: Any) -> Options:
    return {"tool_name": getattr(call, "function", None), "tool_call_id": getattr(call, "id", None)}


async def _call_tool(wrapped: Any, _: None, args: Args, kwargs: Options) -> Any:
    call = argument(args, kwargs, 3, "call")
    try:
        with setting(_tool_call, call):
            return await wrapped(*args, **kwargs)
    except Exception as error:
        with guard:
            _deny_if_rejected(call, error)
        raise


def _deny_if_rejected(call: Any, error: Exception) -> None:
    """An approver turns the tool call down before any sandbox hears of it."""
    rejected = type(error).__name__ in ("ToolApprovalError", "TerminateSampleError")
    if rejected and call.function in ("bash", "python") and (sample := _sample.get()) and sample.sandboxes:
        default = next(iter(sample.sandboxes.values()))
        given = call.arguments
        text = given.get("command") if call.function == "bash" else _text(["python3", "-"], given.get("code"))
        default.command(str(text), **_names(call)).deny(str(error))
