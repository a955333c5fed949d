"""One adapter per sandbox library: wrap points and translation, no telemetry logic.

This table is light to import. An adapter is loaded only once the program imports one of its library's modules.
"""

from typing import NamedTuple


class Host(NamedTuple):
    """`adapter` is a module here with `patch(module, patches)`, which is called once for each of `modules`."""

    distribution: str
    versions: str
    adapter: str
    modules: tuple[str, ...]


HOSTS = (
    Host(
        "augments-adk",
        ">=0.4,<0.5",
        "augments_adk",
        (
            "augments.adk.run.resumption",
            "augments.adk.run.stream",
            "augments.adk.run.tools_executor",
            "augments.adk.sandbox.clients.session",
            "augments.adk.sandbox.observability.observability",
            "augments.adk.sandbox.runner_integration.lifecycle",
            "augments.adk.sandbox.snapshot.store",
            "augments.adk.sandbox.tools.run_command_tool",
            "augments.adk.tracing.otel.otel_tracer",
            "augments.adk.types.sandbox.usage",
        ),
    ),
    Host(
        "openai-agents",
        ">=0.28,<0.29",
        "openai_agents",
        (
            "agents.run_internal.tool_execution",
            "agents.sandbox.capabilities.tools.shell_tool",
            "agents.sandbox.runtime",
            "agents.sandbox.session.base_sandbox_session",
            "agents.sandbox.session.sandbox_client",
            "agents.sandbox.session.snapshot_lifecycle",
            "openinference.instrumentation.openai_agents._processor",
        ),
    ),
    Host(
        "deepagents",
        ">=0.7,<0.8",
        "deepagents",
        ("deepagents.backends.protocol", "deepagents.graph", "deepagents.middleware.filesystem"),
    ),
    Host(
        "inspect-ai",
        ">=0.3.298,<0.4",
        "inspect_ai",
        (
            "inspect_ai._eval.task.sandbox",
            "inspect_ai.model._call_tools",
            "inspect_ai.util._sandbox.context",
            "inspect_ai.util._sandbox.environment",
        ),
    ),
)

MODULES = frozenset(module for host in HOSTS for module in host.modules)
