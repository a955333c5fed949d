import asyncio
import json
import os
from contextlib import asynccontextmanager

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # else importing litellm downloads it

from augments.adk.llms.llm import LLM
from augments.adk.run.config import RunConfig
from augments.adk.run.runner import Runner
from augments.adk.sandbox.agent import SandboxAgent
from augments.adk.sandbox.capabilities.shell import ShellCapability
from augments.adk.sandbox.clients.local import LocalSubprocessSandboxClient
from augments.adk.sandbox.config import SandboxRunConfig
from augments.adk.types.responses.llm_response import (
    LLMResponse,
    LLMResponseFunctionToolCall,
    LLMResponseText,
    LLMStreamEvent,
)

from tests.hosts.driver import HostDriver, Result


class ScriptedModel(LLM):
    """A call is a command, the arguments of `run_command`, or (tool, arguments)."""

    def __init__(self, calls, tool="run_command"):
        self.calls, self.tool = enumerate(calls), tool

    async def acomplete(self, messages, llm_config=None, tools=None, output_schema=None, stream=False):
        number, call = next(self.calls, (None, None))
        part = LLMResponseText(text="done")
        if call is not None:
            name, arguments = call if isinstance(call, tuple) else (self.tool, call)
            arguments = json.dumps({"command": arguments} if isinstance(arguments, str) else arguments)
            part = LLMResponseFunctionToolCall(call_id=f"call_{number}", name=name, arguments=arguments)
        response = LLMResponse(response_id=f"response_{number}", model="scripted", response=[part])

        async def events():
            yield LLMStreamEvent(type="done", response=response)

        return events() if stream else response


def local_client(cls=LocalSubprocessSandboxClient):
    return cls(warn_banner=False)


def coder(calls, tool="run_command", **options):
    capabilities = [ShellCapability(tool_name=tool)]
    model = ScriptedModel(calls, tool)
    return SandboxAgent(name="coder", system_prompt="Work.", llm=model, capabilities=capabilities, **options)


async def run(agent, *, hooks=None, stream=False, tracing=False, fail_on_tool_error=False, **sandbox):
    if not sandbox.keys() & {"client", "session", "selector"}:
        sandbox["client"] = local_client()
    config = RunConfig(
        sandbox=SandboxRunConfig(**sandbox), fail_on_tool_error=fail_on_tool_error, tracing_enabled=tracing
    )
    return await Runner.arun(agent, "go", run_config=config, hooks=hooks, max_turns=20, stream=stream)


class Driver(HostDriver):
    distribution = "augments-adk"
    backend = "unix_local"
    tool_name = "run_command"
    agent_name = "coder"
    has_call_ids = True

    def run_agent(self, calls):
        asyncio.run(run(coder([call._asdict() for call in calls])))

    @asynccontextmanager
    async def sandbox(self):
        async def execute(command, timeout=None):
            result = await session.run(command, timeout=timeout)
            return Result(result.exit_code, result.decoded_stdout())

        async with await local_client().create() as session:
            yield execute

    async def fail_to_start_a_command(self):
        async with await local_client().create() as session:
            await session.run("no-such-program", shell=False)
