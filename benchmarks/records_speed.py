"""Reading a large evaluation with a kubeconfig, beside reading it from the bucket: records_speed.py [TRIALS [ROUNDS]]

The plan is real. Every trial is a copy of one that ran, with 20 kB of text added. It needs the nested cluster.
"""

import base64
import json
import random
import sys
import tempfile
import uuid
from pathlib import Path

from measuring import medians, timed

from harness.cluster import start_cluster
from harness.evaluations import Team
from harness.local import COMMAND
from harness.members import Member
from harness.release import NAME, SYSTEM, Release, resource
from harness.skills import cases, skill_files
from harness.tools import environment

TRIALS, ROUNDS = [*map(int, sys.argv[1:]), *(10_000, 3)[len(sys.argv) - 1 :]]
CASES = 5
REPEAT = """
from concurrent.futures import ThreadPoolExecutor
folder, records, attempts, text = argument
def put(key, document):
    s3.put_object(Bucket="skilltrial", Key=f"{folder}/{key}", Body=json.dumps(document))
def store(attempt):
    grades = {}
    for name, record in records.items():
        name, record = name.replace("-1-", f"-{attempt}-"), record | {"trial": record["trial"] | {"attempt": attempt}}
        if name.startswith("grades/"):
            grades[name.removeprefix("grades/")] = record
        else:
            record["report"] = record["report"] | {"answer": record["report"]["answer"] + text}
        put(name, record)
    return list(grades.items())
grades = [grade for own in ThreadPoolExecutor(4).map(store, range(2, attempts + 1)) for grade in own]
for start in range(0, len(grades) - 63, 64):
    put(f"packs/{start:032x}.json", {"format": 1, "grades": dict(grades[start : start + 64])})
"""


def store_evaluation(release, team):
    attempts, files = TRIALS // (2 * CASES), skill_files(cases(CASES))
    team.submit("small", files)
    folder = team.wait("small")["trialStore"]
    team.submit("large", files, attempts=attempts, suspend=True)
    team.wait("large", "Suspended")  # Its plan now names all of those attempts.
    records = {key: each for key, each in release.records(folder).items() if key.startswith(("executions", "grades"))}
    text = " ".join(random.choices(Path(__file__).with_name("usage_labels.txt").read_text().split(), k=4000))[:20_000]
    release.with_s3(REPEAT, [folder.removeprefix("s3://skilltrial/"), records, attempts, text])


def key_to_the_bucket(cluster):
    address = cluster.get("service", f"{NAME}-s3", "-n", SYSTEM)["spec"]["clusterIP"]
    key = base64.b64decode(cluster.get("secret", f"{NAME}-internal", "-n", SYSTEM)["data"]["s3"]).decode()
    login = {"AWS_ACCESS_KEY_ID": "skilltrial", "AWS_SECRET_ACCESS_KEY": key, "AWS_DEFAULT_REGION": "us-east-1"}
    return login | {"AWS_ENDPOINT_URL": f"http://{address}:9000", "AWS_EC2_METADATA_DISABLED": "true"}


def compare(release, ways, *arguments):
    outputs = set()

    def reading(flags, variables):
        before = release.usage("records")[0]
        done = timed(COMMAND, *arguments, *flags, **variables)
        assert done.code == 0
        outputs.add(len(done.output.splitlines()))
        return done.seconds, done.cpu_seconds, release.usage("records")[0] - before

    figures = medians(ROUNDS, *(lambda way=way: reading(*way) for way in ways.values()))
    assert len(outputs) == 1
    for label, (seconds, own, of_service) in zip(ways, figures, strict=True):
        cpu = f"CPU: {own:.1f} s of the command, {of_service:.1f} s of the service"
        print(f"{' '.join(arguments)}, {label}: {seconds:.1f} s ({seconds / figures[0][0]:.2f}x); {cpu}", flush=True)


if __name__ == "__main__":
    with start_cluster() as cluster, tempfile.TemporaryDirectory() as scratch:
        (release := Release(cluster)).install()
        team = Team(cluster, f"team-{uuid.uuid4().hex[:8]}")
        cluster.apply(resource("Namespace", team.namespace))
        store_evaluation(release, team)
        team.kubectl("create", "role", "one", "--verb=get", "--resource=skillevaluations", "--resource-name=large")
        ways = {"with the bucket's key": (["--store=s3://skilltrial/results"], key_to_the_bucket(cluster))}
        for label, name, role in (("as an editor", "alice", "--clusterrole=edit"), ("by name", "bob", "--role=one")):
            kubeconfig = Member(team, Path(scratch), name).bind(role).kubeconfig
            ways[label] = [], {"KUBECONFIG": str(kubeconfig), "PATH": environment()["PATH"]}
        with cluster.on_its_network():
            run = f"{team.namespace}/large"
            first = timed(COMMAND, "report", run, "--json", "--transcripts=0", **ways["as an editor"][1])
            assert json.loads(first.output)["evaluations"][0]["results"][0]["pairs"] == TRIALS // 2
            compare(release, ways, "show", run, "--case=0", "--attempt=2")
            compare(release, ways, "report", run, "--format=trials-csv")
            compare(release, ways, "report", run, "--output=report.html", "--transcripts=500")
        print(f"the service's replicas peaked at {release.usage('records')[1]:.0f} MB together")
