"""A real Prometheus server on loopback."""

import json
import urllib.parse
import urllib.request

import yaml

from simulator.local.binaries import Binaries
from simulator.local.operator import answers
from simulator.local.processes import LOOPBACK, free_ports


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, None, 30) as answer:
        return answer.read().decode()


class Prometheus:
    """Scrapes each HOST:PORT of `targets` every second. `config` adds to its configuration."""

    def __init__(self, processes, *targets, config=None, flags=()):
        (port,) = free_ports(1)
        self.url = f"http://{LOOPBACK}:{port}"
        scrape = {"job_name": "wattshed", "static_configs": [{"targets": list(targets)}]}
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [scrape],
            **(config or {}),
        }
        path = processes.folder / f"prometheus-{port}.yaml"
        path.write_text(yaml.safe_dump(settings))
        command = [
            Binaries().path("prometheus"),
            f"--config.file={path}",
            f"--web.listen-address={LOOPBACK}:{port}",
            f"--storage.tsdb.path={processes.folder / f'prometheus-{port}'}",
            *flags,
        ]
        self.child = processes.start("prometheus", command)
        self.child.wait_until(lambda: answers(f"{self.url}/-/ready"))

    def query(self, expression):
        """The `result` list of an instant query."""
        parameters = urllib.parse.urlencode({"query": expression})
        return json.loads(fetch(f"{self.url}/api/v1/query?{parameters}"))["data"]["result"]

    def value(self, expression):
        """The value of the first series. Raises IndexError while there is none."""
        return float(self.query(expression)[0]["value"][1])
