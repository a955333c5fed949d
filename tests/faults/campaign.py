"""Plants errors, applies random faults, and counts wrong verdicts. A run's seed is its number."""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.faults import app
from tests.project import Project
from tests.stores.otlp_client import up


def steps(chance, errors, losses=()):
    """What the app is to do, and whether that plants an error."""
    error = chance.choice(errors) if chance.random() < 0.5 else None
    plan = [*chance.sample(list(app.NOISE), chance.randint(0, 3)), *losses, *([error] if error else [])]
    chance.shuffle(plan)
    return [*plan, "return" if error == "atexit" else chance.choice(list(app.ENDINGS))], bool(error)


def under_run(project, chance):
    loss = chance.choice([*app.LOSSES, "damage"]) if chance.random() < 0.3 else None
    plan, planted = steps(chance, list(app.ERRORS), [loss] if loss in app.LOSSES else [])
    # The shell hides how the app ended, so that only its logs can fail the run.
    command = ["sh", "-c", '"$@" 2>/dev/null; true', "sh", "python", app.__file__, *plan]
    verdict = project.json("run", "--quiet", "--", *command)
    if loss == "damage":
        path = chance.choice(sorted(project.path.glob(".sandtrace/runs/*/*.jsonl")))
        data = bytearray(path.read_bytes())
        data[place := chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path.write_bytes(chance.choice([data, data[:place]]))
        verdict = project.json("check")
    return [*plan, loss], planted, bool(loss), verdict


def to_an_endpoint(project, chance):
    """The app sends numbered records by itself. It cannot flush them if it is killed or exits at once."""
    plan, planted = steps(chance, [name for name in app.ERRORS if name not in ("OTLP", "JSON line")])
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{up(project)[0]}", "SANDTRACE_RUN_ID": "sent"}
    try:
        done = project.call("opentelemetry-instrument", "python", app.__file__, *plan, env=env)
    finally:
        project.sandtrace("down")
    abrupt = plan[-1] in ("SIGKILL", "os._exit") and "main thread" not in plan
    # On a busy machine the two seconds for the last flush can run out, which the app then reports.
    lossy = abrupt or "sandtrace: logs were lost" in done.stderr
    return [*plan, "to an endpoint"], planted, lossy, project.json("check", "--run", "sent")


def one_run(seed):
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        plan, planted, lossy, verdict = (to_an_endpoint if seed % 10 == 9 else under_run)(Project(folder), chance)
    counts = [error["count"] for error in verdict["errors"] if app.MESSAGE in error["message"]]
    if verdict["exit_code"] == 0:
        outcome = "false clean" if planted or lossy else "rightly clean"
    elif lossy:
        outcome = "loss noticed"
    elif planted:
        outcome = "error found" if counts == [1] and len(verdict["errors"]) == 1 else "error miscounted"
    else:
        outcome = "false alarm"
    if outcome in WRONG:
        print(f"seed {seed}: {outcome}: {plan}: {verdict}", file=sys.stderr)
    return outcome


WRONG = ("false clean", "false alarm", "error miscounted")


def campaign(seeds):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return Counter(pool.map(one_run, seeds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    outcomes = campaign(range(arguments.first, arguments.first + arguments.runs))
    for name in ("rightly clean", "error found", "loss noticed", *WRONG):
        print(f"{name}: {outcomes[name]}")
    sys.exit(any(outcomes[name] for name in WRONG))
