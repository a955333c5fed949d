import pytest

pytest.register_assert_rewrite("tests.stores_remote.conformance")
