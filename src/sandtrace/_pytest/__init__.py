"""The pytest plugin. Every pytest run loads this module, so all the work waits for `--sandtrace`."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("sandtrace").addoption(
        "--sandtrace", action="store_true", help="Fail a test if an error off the allow-list is logged while it runs."
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("sandtrace"):
        from sandtrace._pytest.gate import Gate

        config.pluginmanager.register(Gate(config), "sandtrace-gate")
