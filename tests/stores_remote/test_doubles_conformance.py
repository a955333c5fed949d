"""The conformance suite on the stores that need no other program."""

import pytest

from tests.stores_remote.conformance import Conformance, Deployment, RemoteConformance
from tests.stores_remote.doubles import exporter
from tests.stores_remote.doubles.elasticsearch import Elasticsearch
from tests.stores_remote.doubles.loki import Loki


class TestLocal(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls):
        return Deployment("SQL")


class TestLoki(RemoteConformance):
    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls):
        with Loki() as loki:
            yield Deployment("LogQL", f"loki+{loki.url}", f"{loki.url}/otlp")


class TestElasticsearch(RemoteConformance):
    @pytest.fixture(scope="class")
    @classmethod
    def deployment(cls):
        with Elasticsearch() as server, exporter.Exporter(exporter.otel, f"{server.url}/logs-1") as collector:
            yield Deployment("query DSL", f"elasticsearch+{server.url}/logs-*", collector.url)
