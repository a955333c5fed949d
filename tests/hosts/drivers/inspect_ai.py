import tempfile
from contextlib import asynccontextmanager

import inspect_ai
from inspect_ai._eval.task import sandbox as lifecycle
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python
from inspect_ai.util import SandboxEnvironmentSpec, sandbox

from tests.hosts.driver import HostDriver, Result

MODEL = "mockllm/model"


def scripted_model(calls):
    """A call is a command, or (tool, arguments)."""
    calls = [("bash", {"command": call}) if isinstance(call, str) else call for call in calls]
    outputs = [ModelOutput.for_tool_call(MODEL, *call, tool_call_id=f"call_{n}") for n, call in enumerate(calls)]
    outputs.append(ModelOutput.from_content(MODEL, "done"))
    for output in outputs:
        output.usage = ModelUsage()  # else the library downloads a tokenizer
    return get_model(MODEL, custom_outputs=outputs, memoize=False)


def evaluate(commands=(), *, solver=None, samples=None, provider="local", **options):
    """The eval's log."""
    task = inspect_ai.Task(
        dataset=samples or [Sample("go")], solver=solver or [use_tools(bash(), python()), generate()], sandbox=provider
    )
    with tempfile.TemporaryDirectory() as logs:
        (log,) = inspect_ai.eval(task, model=scripted_model(commands), display="none", log_dir=logs, **options)
        return inspect_ai.log.read_eval_log(log.location)


def sample_sandbox():
    """What the library puts around each sample."""
    return lifecycle.sandboxenv_context("task", SandboxEnvironmentSpec("local"), None, True, Sample("go", id=1), ".")


class Driver(HostDriver):
    distribution = "inspect-ai"
    backend = "local"
    tool_name = "bash"
    has_call_ids = True

    def run_agent(self, calls):
        assert evaluate([call.command for call in calls]).status == "success"

    @asynccontextmanager
    async def sandbox(self):
        async def execute(command, timeout=None):
            result = await sandbox().exec(["sh", "-c", command], timeout=timeout)
            return Result(result.returncode, result.stdout)

        async with sample_sandbox():
            yield execute

    async def fail_to_start_a_command(self):
        async with sample_sandbox():
            await sandbox().exec(["no-such-program"])
