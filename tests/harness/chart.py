"""The chart as `helm template` renders it, for a release named st."""

import json
import subprocess

import yaml

from harness.release import CHART
from harness.tools import environment
from skilltrial.cluster.installation import Installation

ONE_MODEL = {"models": {"sonnet": {"model": "anthropic/claude-sonnet-5-5", "apiKeySecret": {"name": "anthropic"}}}}


def helm_template(values):
    command = ["helm", "template", "st", CHART, "--values=-"]
    return subprocess.run(
        command, input=json.dumps(values), env=environment(), capture_output=True, text=True, check=False
    )


def render(values):
    done = helm_template(ONE_MODEL | values)
    assert done.returncode == 0, done.stderr
    documents = {(d["kind"], d["metadata"]["name"]): d for d in yaml.load_all(done.stdout, yaml.CSafeLoader) if d}
    return documents, Installation.model_validate_json(
        documents["ConfigMap", "st-settings"]["data"]["installation.json"]
    )
