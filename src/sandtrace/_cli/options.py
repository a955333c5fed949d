"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
store = click.option("--store", metavar="URL", help="Another store than the local one, such as victorialogs+http://…")
files = click.argument("files", nargs=-1, metavar="[FILE]...")
selection = _together(
    click.option("--run", "run_id", metavar="ID", help="This run instead of the last one."),
    click.option("--since", metavar="TIME", help="All that was logged since an ISO time, or an age such as 10m."),
    store,
)
policy = _together(
    click.option("--policy-ref", metavar="REF", help="Take the allow-list and the settings from this git ref."),
    click.option("--allowlist", metavar="FILE", help="Take this allow-list as it is."),
    click.option("--expect-service", "expect_services", metavar="NAME", multiple=True, help="Exit 3 if it is silent."),
    click.option("--require-complete", is_flag=True, default=None, help="Exit 3 unless completeness is proven."),
)
