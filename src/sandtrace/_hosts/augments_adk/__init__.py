"""augments-adk: a run's bracket is the session, and every `session.run` is a command, whoever calls it."""

from types import ModuleType

from sandtrace._hosts.augments_adk import commands, sessions
from sandtrace._hosts.patching import Patches, Wrapper
from sandtrace._hosts.translate import async_chore, wrap_implementations

# The commands that these methods of a session run are the library's own.
_CHORES = ("apply_manifest", "apply_patch", "extract", "hydrate_workspace", "ls", "mkdir", "read", "rm", "write")
# The attribute from which a backend takes its commands' variables.
_ENVIRONMENTS = {sessions.LOCAL: "_default_env", sessions.DOCKER: "_environment"}


def patch(module: ModuleType, patches: Patches) -> None:
    match module.__name__.rpartition(".")[2]:
        case "lifecycle":
            patches.wrap(module, "sandbox_run_context", lambda call, _, a, k: sessions.bracket(call(*a, **k), k))
            patches.wrap(module, "_resolve_session", sessions.resolve_session)
        case "observability":
            patches.wrap(module.SandboxObservability, "on_start", sessions.on_start)
            patches.wrap(module.SandboxObservability, "on_stop", sessions.on_stop)
        case "session":
            _patch_sessions(module.BaseSandboxSession, patches)
        case "store":
            wrap_implementations(module.SnapshotStore, {"save": sessions.save}, patches)
        case "stream":
            patches.wrap(module.RunResultStreaming, "complete", sessions.complete_stream)
        case "run_command_tool":
            patches.wrap(module, "make_run_command_tool", lambda f, _, a, k: commands.watch(f(*a, **k), k, patches))
        case "tools_executor":
            patches.wrap(module, "_execute_single_tool_call", commands.execute_tool_call)
            patches.wrap(module, "execute_approved_tool", commands.execute_tool_call)
        case "resumption":
            patches.wrap(module, "resume_from_state", commands.resume)
            patches.wrap(module, "resume_from_state_streamed", commands.resume_streamed)
        case "usage":
            patches.wrap(module.SandboxUsage, "add_exec", commands.add_exec)
        case "otel_tracer":
            patches.wrap(module.OTelTracer, "custom_span", commands.custom_span)


def _patch_sessions(base: type, patches: Patches) -> None:
    wrappers: dict[str, Wrapper] = {
        **dict.fromkeys(_CHORES, async_chore),
        "start": sessions.start,
        "aclose": sessions.close,
        "shutdown": sessions.close,
        "persist_workspace": sessions.persist,
        "run": commands.run,
        "pty_start": commands.pty_start,
        "pty_terminate_all": sessions.pty_terminate_all,
    }
    wrap_implementations(base, wrappers, patches)
    patches.on_undo(sessions.direct.close_all)

    def pass_variables(cls: type) -> None:
        if name := _ENVIRONMENTS.get(cls.__name__):
            patches.set(cls, name, commands.EnvironmentPerCommand(name))

    patches.each_subclass(base, pass_variables)
