import asyncio
from contextlib import asynccontextmanager

import agents
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from agents.sandbox.snapshot import NoopSnapshotSpec
from agents.testing import ScriptedModel, assistant_message, function_call

from tests.hosts.driver import HostDriver, Result

agents.set_trace_processors([])  # else the library uploads its traces


def exec_command(command, number=0, **arguments):
    return [function_call("exec_command", {"cmd": command, "login": False, **arguments}, call_id=f"call_{number}")]


def coder(turns, shell=None):
    """A turn is a command, or whatever the library's scripted model takes."""
    turns = [exec_command(turn, number) if isinstance(turn, str) else turn for number, turn in enumerate(turns)]
    model = ScriptedModel([*turns, [assistant_message("done")]])
    return SandboxAgent(name="coder", model=model, capabilities=[shell or Shell()])


def config(sensitive=True, **sandbox):
    if "session" not in sandbox:
        sandbox = {"client": UnixLocalSandboxClient(), "snapshot": NoopSnapshotSpec(), **sandbox}
    return agents.RunConfig(sandbox=SandboxRunConfig(**sandbox), trace_include_sensitive_data=sensitive)


async def run(agent, given="go", **options):
    return await agents.Runner.run(agent, given, run_config=config(**options), max_turns=20)


@asynccontextmanager
async def local_session():
    client = UnixLocalSandboxClient()
    session = await client.create()
    try:
        async with session:
            yield session
    finally:
        await client.delete(session)


class Driver(HostDriver):
    distribution = "openai-agents"
    backend = "unix_local"
    tool_name = "exec_command"
    agent_name = "coder"
    has_call_ids = True

    def run_agent(self, calls):
        asyncio.run(run(coder([call.command for call in calls])))

    @asynccontextmanager
    async def sandbox(self):
        async def execute(command, timeout=None):
            result = await session.exec(command, timeout=timeout)
            return Result(result.exit_code, result.stdout.decode())

        async with local_session() as session:
            yield execute

    async def fail_to_start_a_command(self):
        async with local_session() as session:
            await session.exec("no-such-program", shell=False)
