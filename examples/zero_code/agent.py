"""An augments-adk agent that knows nothing of OpenTelemetry. Its model is a script, so it needs no API key."""

import asyncio
import json
import os

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # else importing litellm downloads a price list

from augments.adk.llms.llm import LLM
from augments.adk.run.config import RunConfig
from augments.adk.run.runner import Runner
from augments.adk.sandbox.agent import SandboxAgent
from augments.adk.sandbox.capabilities.shell import ShellCapability
from augments.adk.sandbox.clients.local import LocalSubprocessSandboxClient
from augments.adk.sandbox.config import SandboxRunConfig
from augments.adk.sandbox.guardrails.command_guardrail import SandboxCommandGuardrail
from augments.adk.types.responses.llm_response import LLMResponse, LLMResponseFunctionToolCall, LLMResponseText

COMMANDS = [
    """echo '{"level": "info", "message": "build started"}'""",
    "API_TOKEN=not-a-real-token sleep 0.2",
    "test -e report.txt",
    "shred report.txt",
]


class Script(LLM):
    def __init__(self):
        self.parts = [
            LLMResponseFunctionToolCall(
                call_id=f"call_{n}", name="run_command", arguments=json.dumps({"command": text})
            )
            for n, text in enumerate(COMMANDS)
        ]

    async def acomplete(self, *arguments, **options):
        part = self.parts.pop(0) if self.parts else LLMResponseText(text="done")
        return LLMResponse(response_id="response", model="script", response=[part])


async def main():
    agent = SandboxAgent(name="builder", system_prompt="Build it.", llm=Script(), capabilities=[ShellCapability()])
    sandbox = SandboxRunConfig(
        client=LocalSubprocessSandboxClient(warn_banner=False),
        command_policy=SandboxCommandGuardrail(denylist=["shred"]),
    )
    config = RunConfig(sandbox=sandbox, fail_on_tool_error=False)
    result = await Runner.arun(agent, "Go.", run_config=config, max_turns=len(COMMANDS) + 1)
    print(result.final_output)


asyncio.run(main())
