"""The real programs, as scripts/install-backends leaves them, started on loopback."""

import json
import os
import pwd
import shutil
import subprocess
from pathlib import Path

import urllib3
import yaml

from tests.project import wait_for
from tests.stores_remote.producers import free_port

CONFIGS = Path(__file__).parents[2] / "collector-config"
INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sandtrace" / "backends"
# A Collector that has the elasticsearch and opensearch exporters, such as otelcol-contrib.
FULL_COLLECTOR = os.environ.get("SANDTRACE_TEST_COLLECTOR")


def installed(path):
    assert (INSTALLED / path).exists(), f"{INSTALLED / path} is missing; run scripts/install-backends"
    return (INSTALLED / path).resolve()


class Program:
    """Runs while in a `with` block, where it can be stopped and started again on the same ports and data."""

    def __init__(self, folder, command, health, **options):
        self.folder = folder
        self.command = command
        self.health = health
        self.options = options
        self.process = None

    def start(self):
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "output").open("ab") as output:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=output, stderr=output, **self.options)
        try:
            wait_for(self._is_healthy, 240)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(120)

    def kill(self, *_):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, kill

    def output(self):
        return (self.folder / "output").read_text(errors="replace")

    def _is_healthy(self):
        assert self.process.poll() is None, self.output()
        try:
            return urllib3.request("GET", self.health, retries=False, timeout=10).status == 200
        except urllib3.exceptions.HTTPError:
            return False


class VictoriaLogs(Program):
    def __init__(self, folder, *flags):
        address = f"127.0.0.1:{free_port()}"
        self.url, self.store = f"http://{address}", f"victorialogs+http://{address}"
        command = [installed("victorialogs/victoria-logs"), f"-httpListenAddr={address}", *flags]
        super().__init__(folder, command, f"{self.url}/health")


class Collector(Program):
    """With base.yaml and these overlays: names in collector-config/, or settings."""

    def __init__(self, folder, *overlays, **variables):
        ports = {f"COLLECTOR_{name}_PORT": str(free_port()) for name in ("HTTP", "GRPC", "HEALTH")}
        self.url, self.grpc, health = (f"http://127.0.0.1:{port}" for port in ports.values())
        self.data = folder / "collector-data"
        sources = [CONFIGS / each if isinstance(each, str) else f"yaml:{json.dumps(each)}" for each in overlays]
        command = [FULL_COLLECTOR or installed("collector/otelcol")]
        command += [f"--config={source}" for source in (CONFIGS / "base.yaml", *sources)]
        super().__init__(folder, command, health, env=ports | {"COLLECTOR_HOST": "127.0.0.1"} | variables)

    def validate(self):
        command = [self.command[0], "validate", *self.command[1:]]
        return subprocess.run(command, capture_output=True, text=True, **self.options)


def with_stand_in(product, url):
    """A store's overlay in which an OTLP exporter, with the same queue, takes the place of the product's own."""
    overlay = yaml.safe_load((CONFIGS / f"{product}.yaml").read_text())
    exporter = overlay["exporters"].pop(product)
    kept = {key: exporter[key] for key in exporter.keys() & {"sending_queue", "retry_on_failure"}}
    overlay["exporters"]["otlp_http"] = kept | {"endpoint": url, "timeout": "2m"}
    overlay["service"]["pipelines"]["logs"]["exporters"] = ["otlp_http"]
    return overlay


class OpenSearch(Program):
    """It refuses to run as root, so root runs it as `nobody`, from a copy in `folder` that this user can reach."""

    def __init__(self, folder):
        prefix, home, port = folder / "prefix", folder / "prefix/libexec/opensearch", free_port()
        self.url = f"http://127.0.0.1:{port}"
        shutil.copytree(installed("opensearch"), prefix, symlinks=True, ignore=shutil.ignore_patterns("jmods", "share"))
        (home / "plugins").mkdir(exist_ok=True)
        settings = {
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }
        (home / "config/opensearch.yml").write_text(yaml.safe_dump(settings))
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
            "OPENSEARCH_TMPDIR": str(folder),
        }
        user = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, *folder.rglob("*")):
                os.lchown(path, nobody.pw_uid, nobody.pw_gid)
        health = f"{self.url}/_cluster/health?wait_for_status=yellow"
        super().__init__(folder, [home / "bin/opensearch"], health, env=environment, **user)


def put(url, body):
    reply = urllib3.request("PUT", url, json=body, timeout=120)
    assert reply.status in (200, 201), reply.data


def template(product):
    return json.loads((CONFIGS / f"{product}-template.json").read_text())
