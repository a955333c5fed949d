import tempfile
from pathlib import Path

import pytest

from tests.backends.programs import OpenSearch, put, template

pytest.register_assert_rewrite("tests.stores_remote.conformance")


@pytest.fixture(scope="session")
def opensearch():
    # pytest's own temporary folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder, OpenSearch(Path(folder)) as server:
        put(f"{server.url}/_index_template/sandtrace", template("opensearch"))
        yield server
