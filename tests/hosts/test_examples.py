import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL = ROOT / "examples/manual/own_sandbox.py"


def test_the_zero_code_example_is_clean_and_on_record(project):
    verdict = project.json("run", "--", "python", ROOT / "examples/zero_code/agent.py")
    commands = project.json("audit")["commands"]
    assert verdict["verdict"] == "clean"
    assert [command["outcome"] for command in commands] == ["ok", "ok", "nonzero", "denied"]
    assert commands[1]["command"] == "API_TOKEN=[REDACTED] sleep 0.2"


def test_the_manual_example_adds_to_the_automatic_set_up(project):
    for done in (project.call("python", MANUAL), project.sandtrace("run", "--", "python", MANUAL)):
        assert "ok: API_TOKEN=[REDACTED] touch report.txt\nnonzero: grep -q done report.txt\n" in done.stdout
        assert done.stdout.count("denied: shred report.txt (destructive)") == 1
        assert "2 commands ran" in done.stdout
    assert [command["outcome"] for command in project.json("audit")["commands"]] == ["ok", "nonzero", "denied"]


def test_a_type_checker_accepts_the_manual_example_and_refuses_mistakes(project):
    mistakes = "import sandtrace\nsandtrace.sandbox_sesion\nsandbox.command('ls').finish(outcome='late')\n"
    text = MANUAL.read_text() + mistakes
    project.write("typed.py", text)
    done = project.call(sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / ".mypy_cache", "typed.py")
    last = len(text.splitlines())
    assert [int(line.split(":")[1]) for line in done.stdout.splitlines() if ": error:" in line] == [last - 1, last]
