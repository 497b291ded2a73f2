"""A real Prometheus that scrapes the operator through the API server's proxy."""

import contextlib
import json
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from harness.local import free_port
from harness.release import NAME, SYSTEM

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def scraping_operator(cluster):
    """Gives a function from a PromQL query to its values."""
    proxy, port = free_port(), free_port()
    job = {
        "job_name": "skilltrial",
        "scrape_interval": "2s",
        "metrics_path": f"/api/v1/namespaces/{SYSTEM}/services/{NAME}-operator:metrics/proxy/metrics",
        "static_configs": [{"targets": [f"127.0.0.1:{proxy}"]}],
    }

    def query(expression):
        url = f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': expression})}"
        try:
            with cluster.on_its_network(), DIRECT.open(url) as answer:
                return [float(series["value"][1]) for series in json.load(answer)["data"]["result"]]
        except OSError:  # Prometheus is still starting.
            return []

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config").write_text(json.dumps({"scrape_configs": [job]}))
        flags = [f"--config.file={folder}/config", f"--storage.tsdb.path={folder}/data"]
        with (
            cluster.background("kubectl", "proxy", f"--port={proxy}"),
            cluster.background("prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"),
        ):
            yield query
