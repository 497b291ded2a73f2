"""A store on a real S3 server is backed up, pruned and restored, and the bundled one can grow."""

import asyncio
import subprocess
from datetime import UTC, datetime, timedelta

import yaml

from harness.format_1 import figures_of_report, unpack
from harness.in_process import command
from harness.release import CHART
from harness.tools import environment
from skilltrial.evaluation.pruning.keeping import Retention
from skilltrial.evaluation.pruning.removal import prune
from skilltrial.store.s3 import S3Store

URL = "s3://bucket/results"


def test_a_bucket_gives_the_same_reports_and_bill_after_a_restore_a_prune_and_a_backup(minio, tmp_path, monkeypatch):
    for name, value in minio.client.items():
        monkeypatch.setenv(name, value)

    def said(store):
        bill = command("spend", "--period", "all", "--json", "--store", store).json
        return figures_of_report(command("report", "--json", "--store", store).json), bill

    original = unpack("local", tmp_path) / ".skilltrial"
    assert command("restore", original, "--store", URL).returncode == 0
    retention = Retention(since=datetime.now(UTC) + timedelta(days=1), revisions=1)
    pruned = asyncio.run(prune(S3Store(URL), retention, lambda: None))
    assert command("backup", tmp_path / "copy", "--store", URL).returncode == 0
    assert pruned.runs
    assert [found.key for found in pruned.objects if (tmp_path / "copy" / found.key).exists()] == []
    assert said(tmp_path / "copy") == said(original)


def test_a_larger_size_changes_only_the_claim_since_the_api_server_refuses_a_changed_template():
    def rendered(size):
        line = ["helm", "template", "st", CHART, "--show-only=templates/s3.yaml", "--set=models.m.model=m"]
        text = subprocess.check_output([*line, f"--set=store.bundled.size={size}"], env=environment())
        return {document["kind"]: document for document in yaml.safe_load_all(text) if document}

    small, large = rendered("20Gi"), rendered("50Gi")
    claim = large.pop("PersistentVolumeClaim")
    assert (claim["metadata"]["name"], claim["spec"]["resources"]["requests"]) == ("data-st-s3-0", {"storage": "50Gi"})
    assert claim["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert large == {kind: small[kind] for kind in large}
