"""SkillEvaluations in one namespace, handled as a user would: with kubectl."""

import contextlib
import json
import tempfile
from pathlib import Path

from harness.cluster import eventually
from harness.release import TRIALS, resource


def evaluation(name, namespace, **spec):
    defaults = {
        "skill": {"configMap": {"name": name}},
        "agents": [{"name": "chat", "model": "scripted"}],
        "attempts": 1,
    }
    return resource("SkillEvaluation", name, namespace, spec=defaults | spec) | {
        "apiVersion": "skilltrial.dev/v1alpha1"
    }


def sweep(name, namespace, source, template=None, **spec):
    template = {"agents": [{"name": "chat", "model": "scripted"}], "attempts": 1} | (template or {})
    manifest = resource("SkillSweep", name, namespace, spec={"source": source, "template": template, **spec})
    return manifest | {"apiVersion": "skilltrial.dev/v1alpha1"}


def reference(name):
    return name if "/" in name else f"skillevaluation/{name}"


class Team:
    """A name is an evaluation's, unless it is written as skillsweep/NAME."""

    patience = 120

    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    def sweep(self, name, source, template=None, **spec):
        self.cluster.apply(sweep(name, self.namespace, source, template, **spec))
        return f"skillsweep/{name}"

    def evaluations(self):
        return self._read("skillevaluations")["items"]

    def _read(self, path):
        return json.loads(self.cluster.read(f"/apis/skilltrial.dev/v1alpha1/namespaces/{self.namespace}/{path}"))

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, **options)

    def submit(self, name, files=None, **spec):
        """Apply an evaluation. `files` become the ConfigMap that it reads by default."""
        keys = {path.replace("evals/evals", "evals").replace("/", "__"): text for path, text in (files or {}).items()}
        source = [resource("ConfigMap", name, self.namespace, data=keys)] if keys else []
        self.cluster.apply(*source, evaluation(name, self.namespace, **spec))

    def edit(self, name, **spec):
        self.kubectl("patch", reference(name), "--type=merge", "--patch", json.dumps({"spec": spec}))

    def status(self, name):
        return self._read(reference(name).replace("/", "s/")).get("status", {})

    def until(self, name, probe):
        return eventually(lambda: (status := self.status(name)) and probe(status) and status, self.patience)

    def wait(self, name, condition="Complete", seconds=None):
        try:
            self.kubectl(
                "wait", reference(name), f"--for=condition={condition}", f"--timeout={seconds or self.patience}s"
            )
        except RuntimeError as error:
            raise AssertionError(f"not {condition}: {self.status(name)}") from error
        return self.status(name)

    def failure(self, name):
        """The condition of a failed evaluation, after checking that an Event says the same."""
        # New settings make it try again, so the status that shows the failure is the one to keep.
        status = self.until(name, lambda status: status.get("phase") == "Failed")
        (failed,) = (c for c in status["conditions"] if c["type"] == "Failed")

        def events():
            selector = f"--field-selector=involvedObject.name={name.rpartition('/')[2]}"
            found = self.cluster.get("events", "-n", self.namespace, selector)["items"]
            return {(event["type"], event["reason"], event["message"]) for event in found}

        eventually(lambda: ("Warning", failed["reason"], failed["message"]) in events(), seconds=10)
        return failed

    def pods(self):
        return self.cluster.pods(TRIALS, f"skilltrial.dev/namespace={self.namespace}")


class PodHistory:
    """Every change to the trial pods, from a watch of its own."""

    def __init__(self, path):
        self._path = path

    @property
    def events(self):
        return [json.loads(line) for line in self._path.read_text().split("\n")[:-1]]

    @property
    def created(self):
        return [event["object"] for event in self.events if event["type"] == "ADDED"]

    def most_at_once(self, label=None, value=None):
        """Counts every pod that exists, whatever its phase."""
        existing, most = set(), 0
        for event in self.events:
            metadata = event["object"]["metadata"]
            if label is None or metadata["labels"][label] == value:
                (existing.discard if event["type"] == "DELETED" else existing.add)(metadata["uid"])
                most = max(most, len(existing))
        return most


@contextlib.contextmanager
def watching_pods(cluster):
    path = f"/api/v1/namespaces/{TRIALS}/pods"
    version = json.loads(cluster.read(path))["metadata"]["resourceVersion"]
    trials = "labelSelector=skilltrial.dev/evaluation"  # Other pods only ask for an image's id.
    watch = ["kubectl", "get", "--raw", f"{path}?watch=true&{trials}&resourceVersion={version}"]
    with tempfile.NamedTemporaryFile() as output, cluster.background(*watch, output=output) as process:
        yield PodHistory(Path(output.name))
        assert process.poll() is None, "the watch ended early"
