from pathlib import Path

import pytest

from tests.project import codes, log_line


def broken(line=24):
    context = log_line("info", "checkout began", request_id="req-a1")
    return context + log_line("error", "no charge ```", caller=f"shop/pay.py:{line}", request_id="req-a1")


def rounds(project, logged, *command):
    verdict = project.json("run", "--", *(command or ["cat"]), input=logged)
    return verdict["exit_code"], [error["rounds"] for error in verdict["errors"]]


def test_the_third_round_hands_over_and_only_an_edit_begins_a_round(project):
    project.commit()
    assert rounds(project, broken()) == rounds(project, broken()) == (1, [1])
    project.write("shop/pay.py", "first try")
    assert rounds(project, broken(25)) == (1, [2])
    project.write("shop/pay.py", "second try")
    assert [error["rounds"] for error in project.json("check")["errors"]] == [2]
    assert rounds(project, broken(26)) == (4, [3])
    handover = Path(project.json("check")["handover_path"]).read_text()
    for part in (
        "````text\nshop/pay.py:26: no charge ``` (1)",
        "request ids: req-a1",
        "trace ids: none",
        "checkout began",
    ):
        assert part in handover


def test_what_the_scenario_writes_itself_begins_no_round(project):
    project.commit()
    for _ in range(3):
        assert rounds(project, broken(), "sh", "-c", "cat; echo x >> data.db") == (1, [1])


def test_only_an_observed_run_of_the_same_scenario_resets_the_count(project):
    assert rounds(project, broken()) == (1, [1])
    assert rounds(project, "") == (3, [])
    assert rounds(project, log_line(), "cat", "-") == (0, [])
    assert rounds(project, broken()) == (1, [2])
    assert rounds(project, log_line()) == (0, [])
    assert rounds(project, broken()) == (1, [1])


def traceback(*paths):
    frames = "".join(f'  File "{path}", line 3, in f\n    f()\n' for path in paths)
    return f"Traceback (most recent call last):\n{frames}KeyError: 'x'"


LIBRARY = "/venv/lib/python3.13/site-packages/web/app.py"


@pytest.mark.parametrize(
    ("fields", "exit_code", "caller"),
    [
        ({"caller": "shop/pay.py:9"}, 1, "shop/pay.py:9"),
        ({"caller": "/app/shop/pay.py:9"}, 1, "shop/pay.py:9"),
        ({"caller": "example.com/m/shop/pay.py:9"}, 1, "shop/pay.py:9"),
        ({"caller": "pay.py:9"}, 1, "pay.py:9"),
        ({}, 1, None),
        ({"caller": "billing/tax.py:9"}, 4, "billing/tax.py:9"),
        ({"caller": "/app/billing/tax.py:9"}, 4, "billing/tax.py:9"),
        ({"caller": f"{LIBRARY}:9"}, 4, f"{LIBRARY}:9"),
        ({"caller": f"{LIBRARY}:9", "exception": traceback(LIBRARY)}, 4, f"{LIBRARY}:9"),
        ({"caller": f"{LIBRARY}:9", "exception": traceback("/app/shop/pay.py", LIBRARY)}, 1, "shop/pay.py:3"),
    ],
)
def test_an_error_from_code_that_the_agent_may_not_change_is_handed_over(project, fields, exit_code, caller):
    project.write("sandtrace.toml", 'owned = ["shop/**"]')
    project.write("shop/pay.py", "pass")
    project.write("billing/tax.py", "pass")
    verdict = project.json("run", "--", "cat", input=log_line("error", "broke", **fields))
    assert (verdict["exit_code"], verdict["errors"][0]["caller"]) == (exit_code, caller)
    assert (verdict["handover_path"] is not None) == (exit_code == 4)


def test_the_agent_goes_on_while_an_error_of_its_own_is_left(project):
    logged = log_line("error", "theirs", caller=f"{LIBRARY}:9") + broken()
    assert codes(project.json("run", "--", "cat", input=logged)) == ["errors_found"]


def test_saving_the_output_or_a_server_s_data_begins_no_round(project):
    project.write("line", broken())
    project.commit()
    for number in range(3):
        project.write("data.db", f"written by a server between runs {number}")
        project.call("sh", "-c", "sandtrace run -- sh -c 'sleep 0.1; cat line; date >>data.db' 2>&1 | tee out.txt")
    verdict = project.json("check")
    assert (codes(verdict), verdict["errors"][0]["rounds"]) == (["errors_found"], 1)
