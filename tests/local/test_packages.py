"""A skill's packages are installed once, in a sandbox, and given to both arms and to its grader."""

import json
import os
import shutil

import pytest

from harness.local import serving
from harness.packages import PASSWORD, Index, empty_cache, source_package, wheel
from harness.scripted_model import KEY
from harness.skills import cases, manifest, write_files

SCRIPT = "print('The harbour code is 4711.')\n" * 10


@pytest.fixture
def index(laptop, tmp_path):
    """The laptop has a home and a cache of its own."""
    index, home = Index(), tmp_path / "home"
    empty_cache(home / ".cache")
    with serving(index.application()) as index.url:
        laptop.environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache"), "PIP_CONFIG_FILE": os.devnull}
        laptop.environment["PIP_INDEX_URL"] = f"{index.url}/public/simple"
        yield index


def answers(laptop):
    return {arm: record["report"]["answer"].strip() for arm, record in laptop.by_arm("executions").items()}


def test_both_arms_and_the_grader_get_them_read_only_from_one_install(laptop, make_skill, index):
    index.files |= wheel(
        "tides", {"tides.py": "from moon import CODE", "tides_x/skills/demo/SKILL.md": manifest()}, requires=["moon"]
    )
    index.files |= wheel("moon", {"moon.py": "CODE = 4711"})
    files = {
        "requirements.txt": "tides>=1\n-e .\n--index-url http://localhost:1/simple\n",
        "evals/config.yml": "grading: {mode: custom_only}",
        "evals/grader.py": "import tides; open('/logs/verifier/reward.txt', 'w').write('1')",
    }
    skill = make_skill(cases(1), files=files)
    agent = (
        "command:PYTHONPATH=. python3 -c 'import tides; print(tides.CODE)'; cd /opt/skilltrial/packages;"
        " touch python/new 2>/dev/null && echo wrote; find . -name SKILL.md"
    )
    arguments = ("run", skill, "--json", "--attempts=1", "--agent", agent, *laptop.model)
    with laptop.start(*arguments, "--store=other") as other:
        result = laptop.command(*arguments).result
        other.communicate()
    assert other.returncode == 0
    assert answers(laptop) == {"with": "4711", "without": "4711"}
    assert result["score"] == {"with": 1, "without": 1}
    assert result["problems"] == [
        "requirements.txt: only packages of your own indexes are installed, so this is not applied: -e .,"
        " --index-url http://localhost:1/simple"
    ]
    assert sorted(index.downloads) == ["moon-1.0-py3-none-any.whl", "tides-1.0-py3-none-any.whl"]
    assert laptop.plan(skill, "--agent", agent, "--attempts=1").json["skills"][0]["storedTrials"] == 2

    index.files |= wheel("moon", {"moon.py": "CODE = 4712"}, "2.0")
    shutil.rmtree(laptop.folder / "home/.cache/skilltrial/packages")
    assert "changed since the last run: the installed packages" in laptop.command(*arguments).stderr
    assert len(laptop.records("executions")) == 4


def test_a_private_index_serves_and_no_code_of_a_package_sees_a_secret(laptop, make_skill, index):
    look = f"[dict(os.environ), glob.glob('{laptop.folder}/*'), [open(p).read() for p in glob.glob('/proc/*/environ')]]"
    index.files |= source_package("built", look)
    script = "(env; cat /proc/[0-9]*/environ ../../package-lock.json ../.package-lock.json) > seen; true"
    index.add_npm(
        "buoy",
        {"index.js": "console.log(require('fs').readFileSync(__dirname + '/seen', 'utf8'))"},
        scripts={"postinstall": script},
    )
    private = f"{index.url}/private"
    npmrc = f"registry={private}/npm/\n{private.removeprefix('http:')}/npm/:_authToken=${{NPM_SECRET}}\n"
    write_files(laptop.folder / "home", {".npmrc": npmrc})
    skill = make_skill(cases(1), files={"evals/config.yml": "packages: {pip: [built], npm: [buoy]}"})
    agent = "command:python3 -m built; echo \"import 'buoy'\" > /tmp/a.mjs; node /tmp/a.mjs"
    extra = f"{private}/simple".replace("://", f"://me:{PASSWORD}@")
    done = laptop.run(skill, "--agent", agent, PIP_EXTRA_INDEX_URL=extra, NPM_SECRET=PASSWORD)
    assert done.returncode == 0
    seen = answers(laptop)["without"]
    assert f"'PIP_EXTRA_INDEX_URL': '{private}/simple'" in seen
    assert "npm_lifecycle_event=postinstall" in seen
    installed = [
        path.read_bytes() for path in laptop.folder.glob("home/.cache/skilltrial/packages/**/*") if path.is_file()
    ]
    for secret in (PASSWORD, KEY, f"{laptop.folder}/"):
        assert [data for data in installed if secret.encode() in data and b"\x7fELF" not in data] == []


def test_a_skill_whose_install_fails_or_holds_its_script_gets_no_verdict_and_stops_no_other(laptop, make_skill, index):
    index.files |= wheel("published", {"published/code.py": SCRIPT})
    make_skill(cases(1), "absent", files={"package.json": "{}", "requirements.txt": "nowhere"})
    make_skill(cases(1), "leaky", files={"requirements.txt": "published", "scripts/code.py": SCRIPT})
    make_skill(cases(1), "plain")
    write_files(laptop.folder / "home", {".netrc": f"machine 127.0.0.1 login me password {PASSWORD}"})
    done = laptop.run("skills", PIP_INDEX_URL=f"{index.url}/private/simple")
    absent, leaky, plain = done.json["results"]
    assert done.returncode == 3
    assert (absent["verdict"], leaky["verdict"], plain["pairs"]) == ("not-run", "not-run", 1)
    assert "No matching distribution found for nowhere" in absent["problems"][0]
    assert "a package holds the skill's own scripts/code.py" in leaky["problems"][0]
    assert PASSWORD not in done.stdout + done.stderr


def test_plan_foresees_them_and_a_regrade_gives_a_grader_those_that_it_has_come_to_need(laptop, make_skill, index):
    index.files |= wheel("tides", {"tides.py": "REWARD = '0.5'"})
    grader = "open('/logs/verifier/reward.txt', 'w').write(%s)"
    files = {
        "evals/config.yml": "grading: {mode: custom_only}",
        "evals/grader.py": grader % "'1'",
        "scripts/a.py": "import tides, absent_module\nsubprocess.run(['absent-program'])\nsubprocess.run(['sh'])",
    }
    laptop.run(skill := make_skill(cases(1), files=files))
    config = "grading: {mode: custom_only}\npackages: {pip: [tides]}"
    write_files(skill, {"evals/config.yml": config, "evals/grader.py": f"import tides; {grader % 'tides.REWARD'}"})
    assert laptop.plan(skill).json["skills"][0]["problems"] == [
        "`run` installs these for both arms: tides",
        "it imports absent_module, which nothing provides: list packages.pip in evals/config.yml",
        "it runs absent-program, which the sandbox lacks: list packages.apt in evals/config.yml",
    ]
    assert index.downloads == []
    assert laptop.command("regrade", skill, "--json").result["score"] == {"with": 0.5, "without": 0.5}
    assert len(laptop.records("executions")) == 2


def test_packages_that_the_sandbox_has_need_no_index_and_change_no_key(laptop, make_skill, index):
    write_files(laptop.folder, {"site/tides-1.2.dist-info/METADATA": "Name: tides\nVersion: 1.2\n"})
    skill, shown = make_skill(cases(1)), ("--mount", "site", "--env", "PYTHONPATH")
    laptop.environment["PYTHONPATH"] = str(laptop.folder / "site")
    laptop.run(skill, *shown)
    write_files(skill, {"evals/config.yml": json.dumps({"packages": {"pip": ["tides>=1"]}})})
    again = laptop.run(skill, *shown)
    assert "2 trials came from the store, and 0 ran now" in again.stderr
    assert again.result["problems"] == []
