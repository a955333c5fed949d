"""A sandbox that no adapter knows, with an audit sink, a hook and usage totals."""

import subprocess
import tempfile

from sandtrace import (
    AuditSink,
    SandboxAuditEvent,
    SandboxExecResult,
    SandboxHooks,
    SandboxInstrumentor,
    collect_usage,
    sandbox_session,
)


class Refusals(AuditSink):
    async def emit(self, event: SandboxAuditEvent) -> None:
        if event.event_type == "violation":
            print(f"denied: {event.command} ({event.error})")


class Progress(SandboxHooks):
    def on_sandbox_exec_end(self, context: object, agent: object, command: str, result: SandboxExecResult) -> None:
        print(f"{result.outcome}: {command}")


SandboxInstrumentor().instrument(audit_sinks=[Refusals()], hooks=[Progress()])

with (
    collect_usage() as usage,
    sandbox_session(backend_id="temp-folder", local=True, usd_per_minute=0.01) as sandbox,
    tempfile.TemporaryDirectory() as folder,
):
    for line in ("API_TOKEN=not-a-real-token touch report.txt", "grep -q done report.txt", "shred report.txt"):
        with sandbox.command(line) as command:
            if line.startswith("shred"):
                command.deny("destructive")
            else:
                done = subprocess.run(line, shell=True, cwd=folder, capture_output=True, timeout=60)
                command.finish(done.returncode, stdout=done.stdout, stderr=done.stderr)

print(f"{usage.exec_count} commands ran in {usage.total_duration_ms:.0f} ms for ${usage.computed_cost_usd:.6f}")
