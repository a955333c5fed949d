"""An augments-adk agent that runs the scenario in its sandbox. It knows nothing of sandtrace."""

import asyncio
import json

from augments.adk.hooks.hooks import RunHooks
from augments.adk.llms.llm import LLM
from augments.adk.run.config import RunConfig
from augments.adk.run.runner import Runner
from augments.adk.sandbox.agent import SandboxAgent
from augments.adk.sandbox.capabilities.shell import ShellCapability
from augments.adk.sandbox.clients.local import LocalSandboxClientOptions, LocalSubprocessSandboxClient
from augments.adk.sandbox.config import SandboxRunConfig
from augments.adk.types.responses.llm_response import LLMResponse, LLMResponseFunctionToolCall, LLMResponseText


class ScriptedModel(LLM):
    def __init__(self):
        arguments = json.dumps({"command": "python scenario.py"})
        self.turns = [
            LLMResponseFunctionToolCall(call_id="call_1", name="run_command", arguments=arguments),
            LLMResponseText(text="The work is done."),
        ]

    async def acomplete(self, *args, **kwargs):
        return LLMResponse(response_id="scripted", model="scripted", response=[self.turns.pop(0)])


class ShowCommands(RunHooks):
    async def on_sandbox_exec_end(self, context, agent, command, result):
        print(f"agent ran `{command}`, exit {result.exit_code}: {result.decoded_stdout().strip()}")


agent = SandboxAgent(
    name="coder", system_prompt="Test the shop.", llm=ScriptedModel(), capabilities=[ShellCapability()]
)
options = LocalSandboxClientOptions(working_directory=".")
config = RunConfig(sandbox=SandboxRunConfig(client=LocalSubprocessSandboxClient(), options=options))
result = asyncio.run(Runner.arun(agent, "Does checkout work?", run_config=config, hooks=ShowCommands()))
print(f"agent says: {result.final_output}")
