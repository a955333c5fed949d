"""OpenTelemetry's own distro and logging instrumentor. Each has a folder apart, or it would join every test."""

import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path


def folder_with(package):
    newest = version("opentelemetry-instrumentation")
    requirement, folder = f"{package}<={newest}", Path(sys.prefix, "apart", f"{package}-{newest}")
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        uv = subprocess.check_output([Path(__file__).parents[2] / "scripts" / "find-uv"], text=True).strip()
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        options = ["--quiet", "--no-deps", "--compile-bytecode", "--python", sys.executable, "--target", draft]
        subprocess.run([uv, "pip", "install", *options, requirement], check=True)
        try:
            draft.rename(folder)
        except OSError:
            assert folder.exists(), "only another test may have come first"
    return str(folder)
