"""Unchanged programs under opentelemetry-instrument, through a real Collector into VictoriaLogs."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.backends.programs import Collector, VictoriaLogs
from tests.project import BIN, Project, codes, log_line

AGENT = Path(__file__).parents[2] / "examples/demo/project/agent.py"  # it runs `python scenario.py` in its sandbox


def test_the_gate_fails_on_an_error_in_the_sandbox_and_passes_once_it_is_fixed(project, tmp_path):
    shutil.copy(AGENT, project.path)
    gate = Project(tmp_path / "gate")
    with (
        VictoriaLogs(tmp_path / "store") as store,
        Collector(tmp_path, "victorialogs.yaml", VICTORIALOGS_URL=store.url) as collector,
    ):
        gate.env |= {"SANDTRACE_STORE": store.store, "SANDTRACE_WAIT": "120"}
        for level, exit_code in (("error", 1), ("info", 0)):
            project.write("scenario.py", f"print({log_line(level, 'charge', request_id='req-1')!r})")
            env = {
                "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
                "SANDTRACE_RUN_ID": level,
                "SANDTRACE_SANDBOX_LOGS": "true",
            }
            done = project.call(BIN / "opentelemetry-instrument", sys.executable, "agent.py", env=env)
            assert (done.returncode, "The work is done" in done.stdout) == (0, True), done.stderr
            verdict = gate.json("check", "--run", level, "--require-complete")
            assert (verdict["exit_code"], verdict["complete"]) == (exit_code, True), verdict
            assert [error["message"] for error in verdict["errors"]] == ["charge"] * exit_code

        (command,) = (each for each in gate.json("audit")["commands"] if not each["housekeeping"])
        assert (command["command"], command["outcome"], command["agent"]) == ("python scenario.py", "ok", "coder")
        around = gate.json("around", "req-1")
        assert [(event["exec_id"], event["fields"]) for event in around["events"]] == [(command["id"], {})]
    assert "python scenario.py" in (collector.data / "audit.jsonl").read_text()
    assert not (gate.path / ".sandtrace").exists()


def test_a_running_service_is_complete_since_a_time_until_it_is_killed(project, tmp_path):
    service = "import logging; logging.warning('listening'); input()"
    with (
        VictoriaLogs(tmp_path / "store") as store,
        Collector(tmp_path, "victorialogs.yaml", VICTORIALOGS_URL=store.url) as collector,
    ):
        command = [BIN / "opentelemetry-instrument", sys.executable, "-c", service]
        env = project.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        check = ("check", "--store", store.store, "--since", "1h")
        with subprocess.Popen(command, cwd=project.path, env=env, stdin=subprocess.PIPE) as process:
            running = project.json(*check, env={"SANDTRACE_WAIT": "120"})
            process.kill()
        assert (running["exit_code"], running["records"], running["complete"]) == (0, 1, True)
        assert codes(project.json(*check, env={"SANDTRACE_WAIT": "0"})) == ["records_missing"]
