"""`skilltrial view` on a store of 500 skills and 50,000 trials: first page, transcripts, memory, and following a run.

    PYTHONPATH=tests python tests/harness/offline.py python benchmarks/viewer_speed.py [--store FOLDER] [--skills N]

The plans are real. Every trial is a copy of one that ran, with 12 tool calls and 20 kB of text added. A folder that
--store names is filled only once.
"""

import argparse
import asyncio
import json
import random
import shutil
import statistics
import tempfile
import time
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

from measuring import cpu_seconds
from playwright.sync_api import sync_playwright

from harness.local import Laptop, serving
from harness.scripted_model import ScriptedModel
from harness.skills import cases, skill_files, write_files
from skilltrial.evaluation import history
from skilltrial.evaluation.results import read_results
from skilltrial.evaluation.states import RunState, append_state
from skilltrial.model.records import Execution, Grade, TrialLabel
from skilltrial.store import layout
from skilltrial.store.folder import FolderStore
from skilltrial.store.index import RunRef, add_to_index
from skilltrial.store.records import read_record, write_record
from skilltrial.util.event_loop import run_in_background
from skilltrial_runner.trajectory import TrajectoryRecorder

CASES, ATTEMPTS = 10, 5
POLL_SECONDS = 0.7  # The page asks this often.


class UnflushedStore(FolderStore):
    """Waiting for the disk after each of 100,000 records would take minutes."""

    async def create(self, key, data):
        (path := Path(self._root, key)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return True


async def real_records(folder):
    """One run's plan, and an execution and a grade of each score."""
    store = FolderStore(folder)
    ref = await (await history.all_runs(store))[0].ref(store)
    pair = next(ref.plan.pairs())
    grades = [await read_record(store, ref.trials.grade(trial), Grade) for trial in pair]
    execution = await read_record(store, ref.trials.execution(pair[0]), Execution)
    recorder = TrajectoryRecorder(pair[0].prompt)
    for call in range(12):
        recorder.say(f"Now **step {call}**: " + "I look at the next file. " * 20)
        recorder.call(f"call-{call}", "bash", {"command": "grep -n harbour notes.txt; " * 45})
    trajectory = execution.report.trajectory.model_dump() | {"steps": recorder.steps}
    execution = execution.with_changes(report=execution.report.with_changes(trajectory=trajectory))
    return ref.plan, execution.model_dump_json().encode(), {grade.assessment.score: grade for grade in grades}


async def add_run(store, name, records, ends=True):
    """Returns the trials' grades by their keys. They are stored only if the run `ends`."""
    plan, execution, grades = records
    skill = plan.skill.with_changes(name=name, digest=f"{random.getrandbits(80):020x}")
    folder = layout.trial_folder(layout.LOCAL_TENANT, skill)
    plan = plan.with_changes(skill=skill, folder=folder, place=name, attempts=ATTEMPTS, made_at=datetime.now(UTC))
    await write_record(store, key := layout.plan_key(folder, plan.digest), plan)
    ref, rates, graded = RunRef(key, plan), {"with": random.uniform(0.3, 1), "without": 0.4}, {}
    await add_to_index(store, ref, [])
    for trial in (trial for pair in plan.pairs() for trial in pair):
        grade = grades[random.random() < rates[trial.arm]].with_changes(trial=TrialLabel.of(trial))
        graded[ref.trials.grade(trial)] = grade.model_dump_json().encode()
        await store.create(ref.trials.execution(trial), execution)
    if ends:
        for key, grade in graded.items():
            await store.create(key, grade)
        await append_state(store, ref, RunState(phase="Complete", results=(await read_results(store, ref)).results))
    return graded


async def fill(store, records, skills):
    for number in range(len({entry.skill for entry in await history.all_runs(store)}), skills):
        await add_run(store, f"skill-{number:03}", records)


def get(url, name):
    began = time.monotonic()
    with urllib.request.urlopen(f"{url}data/{name}") as response:
        return json.load(response), time.monotonic() - began


def first_page(browser, url):
    page, began = browser.new_page(), time.monotonic()
    page.goto(url)
    page.get_by_role("link", name="skill-").first.wait_for()
    seconds = time.monotonic() - began
    page.close()
    return seconds


def transcripts(url, rows):
    """Each is of a run that the server has not opened, as after a link. Its result's document is asked for later."""
    seconds = []
    for row in random.sample(rows, min(len(rows), 100)):
        trial, taken = get(url, f"trials/{row['id']}/{random.randrange(CASES)}-{random.randint(1, ATTEMPTS)}-with")
        assert len(trial["steps"]) == 24
        seconds.append(taken)
        assert len(get(url, row["document"])[0]["cases"]) == CASES
    return f"median {statistics.median(seconds):.3f} s, slowest {max(seconds):.3f} s of {len(seconds)}"


def following(url, store, records):
    """From the storing of a pair's grades to its count in the catalog, for a page that has only just asked."""
    grades, seconds = list(run_in_background(add_run(store, name := "under-way", records, ends=False)).items()), []
    for pairs in range(1, 6):
        began = time.monotonic()
        for key, grade in grades[2 * pairs - 2 : 2 * pairs]:
            run_in_background(store.create(key, grade))
        while True:
            time.sleep(POLL_SECONDS)
            if any((row["skill"], row["pairs"]) == (name, pairs) for row in get(url, "catalog")[0]["results"]):
                break
        seconds.append(time.monotonic() - began)
    return max(seconds)


def measure(laptop, folder, records, browser):
    began = time.monotonic()
    with laptop.start("view", "--no-open", "--store", folder) as server:
        try:
            url = server.stdout.readline().strip()
            print(f"the command listens after {time.monotonic() - began:.2f} s ({cpu_seconds(server):.2f} s of CPU)")
            print(
                f"first page in Chromium: {first_page(browser, url):.2f} s ({cpu_seconds(server):.2f} s of CPU by then)"
            )
            catalog, _ = get(url, "catalog")
            print(f"  {len(catalog['results'])} skills, {sum(2 * row['pairs'] for row in catalog['results'])} trials")
            print("transcripts, while the catalog is computed:", transcripts(url, catalog["results"][::10]))
            while get(url, "catalog")[0]["unreadSkills"]:
                time.sleep(POLL_SECONDS)
            print(f"all computed after {time.monotonic() - began:.1f} s ({cpu_seconds(server):.1f} of CPU)")
            print("transcripts:", transcripts(url, catalog["results"]))
            print(f"a finished pair appears within {following(url, UnflushedStore(folder), records):.2f} s")
            status = dict(line.split(":") for line in Path(f"/proc/{server.pid}/status").read_text().splitlines())
            print(f"the server's peak memory: {int(status['VmHWM'].split()[0]) * 1024 / 1e6:.0f} MB")
        finally:
            server.terminate()
            for top in (layout.INDEX, layout.TRIALS):
                shutil.rmtree(folder / top / layout.LOCAL_TENANT / "under-way", ignore_errors=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--store", type=Path)
    parser.add_argument("--skills", type=int, default=500)
    arguments = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch, serving(ScriptedModel().application()) as model:
        laptop, folder = Laptop(Path(scratch), model), (arguments.store or Path(scratch, "large")).resolve()
        laptop.run(write_files(laptop.folder / "demo", skill_files(cases(CASES))), "--agent", "chat", "--price", "3,15")
        records = asyncio.run(real_records(laptop.store))
        asyncio.run(fill(UnflushedStore(folder), records, arguments.skills))
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            measure(laptop, folder, records, browser)


if __name__ == "__main__":
    main()
