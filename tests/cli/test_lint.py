from tests.project import codes, log_line

GOOD = log_line("info", "fine", caller="a.py:1", request_id="r1", tenant="t")


def test_findings_are_per_log_call(project):
    project.write("sandtrace.toml", 'required_fields = ["tenant"]')
    bare = "".join(log_line("info", f"order {n}", caller="a.py:2", tenant="t") for n in range(3))
    project.write("app.log", GOOD + bare + log_line("info", "who", trace_id="ab" * 16) + "ERROR:root:plain\n")
    done = project.sandtrace("lint", "app.log")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "a.py:2: order 0: lacks request_id or trace_id (3)",
        "?: who: lacks caller, tenant (1)",
        "?: plain: lacks JSON form, caller, request_id or trace_id, tenant (1)",
    ]


def test_nothing_to_check_is_not_a_pass(project):
    assert project.json("lint", "-", input=GOOD)["exit_code"] == 0
    assert project.json("lint", "-", input="")["exit_code"] == 3


def test_run_enforces_the_standard_only_when_asked(project):
    assert project.json("run", "--lint", "--", "cat", input=GOOD)["exit_code"] == 0
    assert project.json("run", "--", "cat", input=log_line())["exit_code"] == 0
    assert project.json("lint")["findings"][0]["missing"] == ["caller", "request_id or trace_id"]
    verdict = project.json("run", "--lint", "--", "cat", input=log_line())
    assert (verdict["exit_code"], codes(verdict)) == (1, ["lint_findings"])
    assert project.json("check") == verdict
