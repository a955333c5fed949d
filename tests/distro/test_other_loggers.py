import re
import sys

import pytest

from tests.project import error_lines

STRUCTLOG = "import structlog as s; logger = s.get_logger(); "
OVER_STDLIB = "logging.basicConfig(); s.configure(logger_factory=s.stdlib.LoggerFactory(), processors="
LOGURU = "from loguru import logger; "
CALLSITE = "s.processors.CallsiteParameterAdder([s.processors.CallsiteParameter.LINENO])"
AS_JSON = "s.processors.format_exc_info, s.processors.JSONRenderer()"
SET_UPS = {
    "structlog": STRUCTLOG,
    "structlog json": f"{STRUCTLOG}s.configure([{CALLSITE}, {AS_JSON}])",
    "structlog console over stdlib": f"{STRUCTLOG}{OVER_STDLIB}[s.dev.ConsoleRenderer()])",
    "structlog json over stdlib": f"{STRUCTLOG}{OVER_STDLIB}[{AS_JSON}])",
    "structlog formatter": f"{STRUCTLOG}{OVER_STDLIB}[s.stdlib.ProcessorFormatter.wrap_for_formatter]); "
    "logging.root.handlers[0].setFormatter(s.stdlib.ProcessorFormatter(processor=s.processors.KeyValueRenderer()))",
    "loguru": LOGURU,
    "loguru with two sinks": f"{LOGURU}logger.add(os.devnull, serialize=True)",
    "loguru into stdlib": f"{LOGURU}h = logging.Handler(); h.emit = log.handle; logger.add(h)",
}
FAILS = """
try: 1 / 0
except ZeroDivisionError: logger.bind(request_id="r1", order=7).exception("charge failed")
"""


@pytest.mark.parametrize("set_up", SET_UPS.values(), ids=SET_UPS)
def test_an_error_is_recorded_once_and_printed_as_usual(in_run, project, set_up):
    ran = in_run(set_up + FAILS)
    [record] = ran.records
    assert (record.message, record.severity, record.request_id, record.fields["order"]) == (
        "charge failed",
        17,
        "r1",
        7,
    )
    assert (record.file, record.line, record.exception_type) == (str(project.path / "app.py"), 7, "ZeroDivisionError")
    plain = project.call(sys.executable, "app.py")
    varying = re.compile(r"\d{4}-[\d :.-]+|0x\w+")
    assert varying.sub("", ran.stdout + ran.stderr) == varying.sub("", plain.stdout + plain.stderr)


def test_structlog_levels_and_processors_take_effect(in_run):
    ran = in_run("""
        import structlog
        def edit(logger, method, event):
            if event["event"] == "noise": raise structlog.DropEvent
            return event | {"password": "***"}
        structlog.configure([edit, structlog.dev.ConsoleRenderer()], structlog.make_filtering_bound_logger(20))
        logger = structlog.get_logger()
        logger.debug("hidden"); logger.error("noise"); logger.info("login", password="hunter2")
    """)
    assert [(r.message, r.severity, r.fields) for r in ran.records] == [("login", 9, {"password": "***"})]


def test_a_handler_that_passes_records_to_loguru_finds_the_caller_at_its_usual_depth(in_run):
    ran = in_run("""
        from loguru import logger
        class Intercept(logging.Handler):
            def emit(self, record): logger.opt(depth=6).log(record.levelname, record.getMessage())
        logger.configure(handlers=[{"sink": sys.stdout, "format": "{file}:{line} {message}"}])
        log.addHandler(Intercept())
        log.error("failed")
    """)
    assert (ran.stdout, ran.messages) == ("app.py:10 failed\n", ["failed"])


def test_errors_of_passing_tests_are_seen_although_pytest_swallows_them(project):
    project.write("test_shop.py", """\
        import logging, threading, loguru, structlog
        def test_passes(caplog):
            logging.getLogger("shop").error("by logging")
            structlog.get_logger().error("by structlog")
            loguru.logger.error("by loguru")
            thread = threading.Thread(target=lambda: 1 / 0)
            thread.start(); thread.join()
            assert caplog.messages == ["by logging"]
    """)  # fmt: skip
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    verdict = project.json("run", "--", sys.executable, "-m", "pytest", "--disable-warnings", env=env)
    assert verdict["scenario_exit_code"] == 0
    assert error_lines(verdict) == [
        "test_shop.py:3: by logging (1)",
        "test_shop.py:4: by structlog (1)",
        "test_shop.py:5: by loguru (1)",
        "test_shop.py:6: ZeroDivisionError: division by zero (1)",
    ]


def test_a_structlog_event_below_the_level_leaves_no_trace_on_the_next_record(in_run):
    ran = in_run("""
        import structlog
        logger = structlog.wrap_logger(log, [structlog.processors.KeyValueRenderer()])
        logger.debug("charge")
        log.error("charge failed")
        logger.error("refund failed")
    """)
    assert [(record.message, record.line) for record in ran.records] == [("charge failed", 8), ("refund failed", 9)]


def test_structlogs_async_methods_and_its_test_helper_work_as_usual(in_run):
    ran = in_run("""
        import asyncio, structlog
        logger = structlog.get_logger().bind()
        async def main(): await logger.aerror("failed")
        with structlog.testing.capture_logs() as captured: asyncio.run(main())
        print(captured)
    """)
    assert ran.stdout == "[{'event': 'failed', 'log_level': 'error'}]\n"
    assert [(record.message, record.line) for record in ran.records] == [("failed", 7)]


def test_a_structlog_logger_shows_its_own_processors(in_run):
    ran = in_run("import structlog; logger = structlog.wrap_logger(None, [print]).bind(); print(repr(logger))")
    assert ran.stdout.endswith("processors=[<built-in function print>])>\n")
