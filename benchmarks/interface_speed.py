"""Each function of the Python API beside its command, on a small and a large input: interface_speed.py [SIZE]...

Every time is that of a new process, with the scripted model.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from measuring import timed

from harness import scripted_model
from harness.choosing import Chooser, topic_skill
from harness.improvable import defective_skill
from harness.local import COMMAND, serving
from harness.skills import write_files

VARIABLES = {"MODEL_KEY": scripted_model.KEY, "XDG_CACHE_HOME": str(Path.home() / ".cache")}


class Size(NamedTuple):
    skills: int  # Each has five cases.
    cases_to_improve: int
    sealed_pairs: int


class Step(NamedTuple):
    command: str
    function: str
    paths: list[str]
    options: dict[str, object]


SIZES = {"small": Size(2, 12, 12), "large": Size(200, 600, 200)}


def steps(size, url):
    server = {"base_url": f"{url}/v1", "api_key_env": "MODEL_KEY", "concurrency": 8}
    model = server | {"model": "scripted"}
    chat = model | {"agent": "chat", "attempts": 1}
    return [
        Step("plan", "plan", ["skills"], chat),
        Step("validate", "validate", ["skills"], {}),
        Step("run", "evaluate", ["skills"], chat),
        Step("report", "read_results", ["skills"], {}),
        Step("show", "read_trial", ["skills/topic-0"], {"case": "p0"}),
        Step("compare", "compare", ["skills/topic-0", "skills/topic-1"], {}),
        Step("regrade", "regrade", ["skills"], server | {"judge_model": "scripted"}),
        Step("route", "route", ["skills"], model),
        Step("improve", "improve", ["alone/demo"], model | {"pairs": size.sealed_pairs}),
    ]


def as_command(step):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in step.options.items()]
    return [COMMAND, step.command, *step.paths, *flags]


def as_python(step):
    return [sys.executable, "-c", f"import skilltrial; skilltrial.{step.function}(*{step.paths!r}, **{step.options!r})"]


def project(size, folder):
    for number in range(size.skills):
        topic = max(number, 1)  # The first two have the same cases, so that they can be compared.
        words = " ".join(f"{stem}{topic}" for stem in ("ship", "rope", "sail", "mast", "keel"))
        write_files(folder / "skills", topic_skill(f"topic-{number}", words))
    write_files(folder / "alone/demo", defective_skill(count=size.cases_to_improve))
    return folder


def measure(size, model, url, scratch):
    folders = {interface: project(size, Path(tempfile.mkdtemp(dir=scratch))) for interface in (as_command, as_python)}
    for step in steps(size, url):
        model.act = Chooser() if step.command == "route" else scripted_model.act
        figures = []
        for interface, folder in folders.items():
            model.requests.clear()
            done = timed(*interface(step), folder=folder, **VARIABLES)
            assert done.code == 0, (step, done.code, done.output[-1000:])
            figures.append(f"{done}, {len(model.requests)} calls")
        print(f"{step.command}: {figures[0]}; {step.function}(): {figures[1]}", flush=True)


if __name__ == "__main__":
    scripted = scripted_model.ScriptedModel()
    with serving(scripted.application()) as model_url, tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or SIZES:
            print(SIZES[name])
            measure(SIZES[name], scripted, model_url, temporary)
