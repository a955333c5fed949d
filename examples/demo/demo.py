"""The error loop from start to end, in a temporary folder. Exits 0 if each step went as told."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("SANDTRACE_", "OTEL_"))} | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or importing augments-adk downloads a price list
}


def step(folder, story, command, exit_code, expected):
    print(f"\n# {story}\n$ {command}", flush=True)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(shlex.split(command), cwd=folder, env=ENVIRONMENT, **output)
    print(f"{done.stdout}[exit {done.returncode}]")
    if done.returncode != exit_code or expected not in done.stdout:
        sys.exit(f"The demo expected exit {exit_code} and {expected!r}.")


with tempfile.TemporaryDirectory() as temporary:
    folder = shutil.copytree(Path(__file__).with_name("project"), Path(temporary, "shop"))
    run = "sandtrace run -- python agent.py"
    error = "shop/pay.py:13: charge failed for order 1041 (2)"
    step(folder, "The scenario passes and the agent calls it done, but the app logged an error.", run, 1, error)
    step(folder, "The events of that request show the cause.", "sandtrace around req-1041", 0, "currency=eur")

    before, after = "RATES[currency]", "RATES[currency.upper()]"
    print(f"\n# The fix, in shop/pay.py: {before} becomes {after}.")
    source = folder / "shop" / "pay.py"
    source.write_text(source.read_text().replace(before, after))

    step(folder, "The next run is clean.", run, 0, "clean")
    step(folder, "What the sandbox ran, and what that used.", "sandtrace audit", 0, "python scenario.py")
