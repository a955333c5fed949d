"""Runs the benchmarks named, or all, and prints a Markdown table."""

import importlib
import sys

ALL = ["command_overhead", "log_call", "startup", "otlp_ingest", "json_lines"]

print("| Work | sandtrace | Peer | Peer's figure | Ratio | Target |\n|---|--:|---|--:|--:|---|", flush=True)
for name in sys.argv[1:] or ALL:
    for row in importlib.import_module(f"benchmarks.{name}").measure():
        print(row, flush=True)
