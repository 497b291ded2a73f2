"""`skilltrial view` on a store of 500 skills and 50,000 trials: first page, transcripts, memory, and following a run.

    PYTHONPATH=tests python tests/harness/offline.py python benchmarks/viewer_speed.py [--s3] [--keep FOLDER]

The plans are real. Every trial is a copy of one that ran, with 12 tool calls and 20 kB of text added. With --keep, the
store is filled only once. With --s3 it is in a MinIO on this machine. Times end when Chromium shows the thing.
"""

import argparse
import asyncio
import contextlib
import io
import os
import random
import statistics
import tarfile
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import boto3
from measuring import cpu_seconds

from harness.browser import chromium
from harness.fakes import MemoryStore
from harness.local import Laptop, serving
from harness.minio import Minio
from harness.scripted_model import ScriptedModel
from harness.skills import cases, skill_files, write_files
from skilltrial.evaluation import history
from skilltrial.evaluation.results import read_results
from skilltrial.evaluation.states import RunState, append_state
from skilltrial.model.records import Execution, Grade, TrialLabel
from skilltrial.store import layout
from skilltrial.store.folder import FolderStore
from skilltrial.store.grade_batches import GradeBatches
from skilltrial.store.index import RunRef, add_to_index
from skilltrial.store.records import read_record, write_record
from skilltrial.util.event_loop import run_in_background
from skilltrial_runner.trajectory import TrajectoryRecorder

CASES, ATTEMPTS, CALLS = 10, 5, 12
TRANSCRIPTS, PAIRS_FOLLOWED = 30, 5
WAITING_RUNS = 100  # A run of a catalog lists all its skills at its start.
# It runs in the page, so that the driver's own delays are left out.
SECONDS_TO_SHOW = """async ([address, selector, count]) => {
    const began = address ? performance.now() : 0;
    if (address) location.hash = address;
    while (document.querySelectorAll(selector).length < count) await new Promise(requestAnimationFrame);
    return (performance.now() - began) / 1000;
}"""


class Folder:
    def __init__(self, folder):
        self.url, self.variables = folder / "folder", {}

    def put(self, objects):
        for key, data in objects.items():
            (self.url / key).parent.mkdir(parents=True, exist_ok=True)
            (self.url / key).write_bytes(data)

    def delete(self, key):
        (self.url / key).unlink(missing_ok=True)


class Bucket:
    url = "s3://bucket"

    def __init__(self, folder, stack):
        server = Minio(folder)
        server.start()
        stack.callback(server.kill)
        self.variables = server.client
        os.environ.update(server.client)
        self._client = boto3.client("s3")

    def put(self, objects):
        """MinIO unpacks an archive, which is far quicker than a request for each object."""
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
            for key, data in objects.items():
                member = tarfile.TarInfo(key)
                member.size, member.mtime = len(data), int(time.time())
                tar.addfile(member, io.BytesIO(data))
        unpacked = {"snowball-auto-extract": "true"}
        self._client.put_object(Bucket="bucket", Key="objects.tar", Body=archive.getvalue(), Metadata=unpacked)

    def delete(self, key):
        self._client.delete_object(Bucket="bucket", Key=key)


async def real_records(folder):
    """One run's plan, an execution, and a grade of each score."""
    store = FolderStore(folder)
    ref = await (await history.all_runs(store))[0].ref(store)
    pair = next(ref.plan.pairs())
    grades = [await read_record(store, ref.trials.grade(trial), Grade) for trial in pair]
    execution = await read_record(store, ref.trials.execution(pair[0]), Execution)
    recorder = TrajectoryRecorder(pair[0].prompt)
    for call in range(CALLS):
        recorder.say(f"Now **step {call}**: " + "I look at the next file. " * 20)
        recorder.call(f"call-{call}", "bash", {"command": "grep -n harbour notes.txt; " * 45})
    trajectory = execution.report.trajectory.model_dump() | {"steps": recorder.steps}
    execution = execution.with_changes(report=execution.report.with_changes(trajectory=trajectory))
    return ref.plan, execution.model_dump_json().encode(), {grade.assessment.score: grade for grade in grades}


async def objects_of_run(name, records):
    """Those of its start, those of each pair, and all that it has at its end."""
    (plan, execution, grades), store = records, MemoryStore()
    skill = plan.skill.with_changes(name=name, digest=f"{random.getrandbits(80):020x}")
    folder = layout.trial_folder(layout.LOCAL_TENANT, skill)
    plan = plan.with_changes(skill=skill, folder=folder, place=name, attempts=ATTEMPTS, made_at=datetime.now(UTC))
    await write_record(store, key := layout.plan_key(folder, plan.digest), plan)
    ref, rates = RunRef(key, plan), {"with": random.uniform(0.3, 1), "without": 0.4}
    await add_to_index(store, ref, [])
    start, pairs, batches = dict(store.objects), [], GradeBatches(ref.trials)
    for pair in plan.pairs():
        pairs.append(own := {})
        for trial in pair:
            grade = grades[random.random() < rates[trial.arm]].with_changes(trial=TrialLabel.of(trial))
            own |= {ref.trials.execution(trial): execution, ref.trials.grade(trial): grade.model_dump_json().encode()}
            await batches.add(store, ref.trials.grade(trial), grade)
        store.objects |= own
    await append_state(store, ref, RunState(phase="Complete", results=(await read_results(store, ref)).results))
    return start, pairs, store.objects


def fill(store, records, skills, progress):
    """The file `progress` holds the number of skills that the store has."""
    for number in range(int(progress.read_text()) if progress.exists() else 0, skills):
        store.put(run_in_background(objects_of_run(f"skill-{number:03}", records))[2])
        progress.write_text(str(number + 1))
    return int(progress.read_text())


def summary(seconds):
    return f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s of {len(seconds)}"


def transcripts(page, skills):
    """From the list of cases of a skill that has not been opened, to both transcripts of one."""
    results, pairs = [], []
    for number in random.sample(range(skills), min(skills, TRANSCRIPTS)):
        skill = f"#/skill/skill-{number:03}"
        results.append(page.evaluate(SECONDS_TO_SHOW, [skill, ".chip", CASES * ATTEMPTS]))
        case = f"{skill}/case/{random.randrange(CASES)}?attempt={random.randint(1, ATTEMPTS)}"
        pairs.append(page.evaluate(SECONDS_TO_SHOW, [case, ".step", 4 * CALLS]))
    print(f"  a skill's page: {summary(results)}\n  both transcripts of a pair: {summary(pairs)}")


def following(page, store, records):
    """From the storing of a run's first pair to its count: in the catalog, and then of further pairs on its page."""
    runs = {(name := f"new-{n:03}"): run_in_background(objects_of_run(name, records)) for n in range(WAITING_RUNS)}
    stored = {key: data for start, _, _ in runs.values() for key, data in start.items()}

    def seconds_until(objects, element):
        time.sleep(random.random())  # It comes at any moment between two of the page's requests.
        stored.update(objects)
        store.put(objects)
        began = time.monotonic()
        page.evaluate(SECONDS_TO_SHOW, [None, element, 1])
        return time.monotonic() - began

    try:
        store.put(stored)
        page.evaluate(SECONDS_TO_SHOW, ["#/?filter=new-&rows=all", "tbody tr", WAITING_RUNS])
        page.locator(".unread").wait_for(state="detached")
        names = random.sample(list(runs), PAIRS_FOLLOWED)
        seconds = [seconds_until(runs[name][1][0], f"tr:has([href*={name}]) .interval") for name in names]
        print(f"a finished pair appears in the catalog, among {WAITING_RUNS} waiting runs: {summary(seconds)}")
        page.evaluate(SECONDS_TO_SHOW, [f"#/skill/{names[0]}", "progress", 1])
        pairs = enumerate(runs[names[0]][1][1 : PAIRS_FOLLOWED + 1], 2)
        print(f"  on its skill's page: {summary([seconds_until(p, f'progress[value={str(n)!r}]') for n, p in pairs])}")
    finally:
        for key in stored:
            store.delete(key)


def measure(server, began, page, skills):
    def progress(what):
        print(f"{what} {time.monotonic() - began:.2f} s after the command's start ({cpu_seconds(server):.2f} s of CPU)")

    url = server.stdout.readline().strip()
    progress("it listens")
    page.goto(url, wait_until="commit")
    print(f"the first page: {page.evaluate(SECONDS_TO_SHOW, [None, 'tbody .interval', 1]):.2f} s after its request")
    progress("  that is")
    print("while the catalog is computed from the grades:")
    transcripts(page, skills)
    page.evaluate(SECONDS_TO_SHOW, ["#/", ".tiles", 1])
    page.locator(".unread").wait_for(state="detached")
    progress("all is computed")
    page.reload(wait_until="commit")
    print(f"  the first page again: {page.evaluate(SECONDS_TO_SHOW, [None, 'tbody .interval', 1]):.2f} s")
    transcripts(page, skills)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--s3", action="store_true")
    parser.add_argument("--skills", type=int, default=500)
    arguments = parser.parse_args()
    random.seed(0)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        laptop = Laptop(scratch, stack.enter_context(serving(ScriptedModel().application())))
        laptop.run(write_files(scratch / "demo", skill_files(cases(CASES))), "--agent", "chat", "--price", "3,15")
        records, folder = asyncio.run(real_records(laptop.store)), (arguments.keep or scratch).resolve()
        store = Bucket(folder, stack) if arguments.s3 else Folder(folder)
        skills = fill(store, records, arguments.skills, folder / f"skills-in-{type(store).__name__.lower()}")
        print(f"{skills} skills and {skills * CASES * ATTEMPTS * 2:,} trials")
        laptop.environment |= store.variables
        page = stack.enter_context(chromium()).new_page()
        page.set_default_timeout(600_000)
        began, server = time.monotonic(), stack.enter_context(laptop.start("view", "--no-open", "--store", store.url))
        stack.callback(server.terminate)
        measure(server, began, page, skills)
        following(page, store, records)
        status = dict(line.split(":") for line in Path(f"/proc/{server.pid}/status").read_text().splitlines())
        print(f"the server's peak memory: {int(status['VmHWM'].split()[0]) * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
