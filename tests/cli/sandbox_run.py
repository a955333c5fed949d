"""A real run with every outcome, for the tests of audit, usage, report and the MCP server."""

AGENT = """
    import logging, os, subprocess, sys
    from sandtrace import sandbox_session

    logging.basicConfig(level=logging.INFO)

    def shell(sandbox, line, **options):
        with sandbox.command(line, **options) as command:
            command.finish(exit_code=subprocess.run(line, shell=True).returncode)

    with sandbox_session(backend_id="local", agent_name="coder", local=True, usd_per_minute=6) as sandbox:
        shell(sandbox, "mkdir -p work", housekeeping=True)
        shell(sandbox, "sleep 0.2")
        shell(sandbox, "API_TOKEN=" + "Zq7" + "vK2mXw9 sh -c 'exit 3'")
        with sandbox.command("rm -rf /") as command:
            command.deny("not in this sandbox")
        logging.info("charging", extra={"request_id": "req-1", "order": 1041})
        logging.info("another request", extra={"request_id": "req-2"})
        logging.error("charge failed", extra={"request_id": "req-1"})

    with sandbox_session(backend_id="vm", agent_name="tester") as sandbox:
        with sandbox.command("pytest -q") as command:
            command.finish(outcome="timeout", duration_ms=90_000)
        with sandbox.command("echo '\\x1b[31m'\\necho two") as command:
            command.finish(exit_code=0, duration_ms=1_000)
        sandbox.bill(0.25)

    with sandbox_session(backend_id="vm", agent_name="coder") as sandbox, sandbox.command("sleep 100"):
        os._exit(0)
"""
OUTCOMES = ["ok", "ok", "nonzero", "denied", "timeout", "ok", "unfinished"]

MANY = """
    import logging
    from sandtrace import sandbox_session

    logging.basicConfig(level=logging.INFO)
    for box in range(10):
        with sandbox_session(backend_id="vm", agent_name=f"agent-{box}") as sandbox:
            for number in range(500 * box, 500 * box + 500):
                with sandbox.command(f"make target-{number}.") as command:
                    command.finish(exit_code=int(number == 4_321))
    logging.error("the build broke")
"""


def run(project, script, *options):
    project.write("agent.py", script)
    return project.json("run", *options, "--", "python", "agent.py")
