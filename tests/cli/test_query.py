import json

import pytest

from tests.project import log_line


def test_sql_reads_the_logs(project):
    project.sandtrace("run", "--", "cat", input=log_line("error", "a\tb", order=7) + log_line())
    text = "select message, fields ->> 'order' as number from logs where level = 'ERROR'"
    assert project.sandtrace("query", text).stdout == "message\tnumber\na\\tb\t7\n"
    assert json.loads(project.sandtrace("query", "--json", text).stdout) == {"message": "a\tb", "number": 7}


@pytest.mark.parametrize(
    "text",
    [
        "delete from logs",
        "with x as (select 1) delete from logs",
        "attach 'made.db' as made",
        "select 1; vacuum into 'made.db'",
        '{service_name="shop"} |= "error"',
        "_time:5m error",
    ],
)
def test_anything_but_a_select_is_refused_and_the_language_is_named(project, text):
    done = project.sandtrace("query", text)
    assert (done.returncode, "read-only SQL" in done.stderr, list(project.path.iterdir())) == (2, True, [])


def test_a_number_that_json_lacks_becomes_text(project):
    assert project.sandtrace("query", "--json", "select 1e999 as big").stdout == '{"big": "Infinity"}\n'
