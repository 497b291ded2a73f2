"""What a skill's manifests ask for, what `plan` says of it, and which indexes an install would use."""

import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilltrial
from harness.fake_cluster import FakeCluster
from harness.skills import cases, manifest, skill_files, write_files
from skilltrial.errors import InputError
from skilltrial.grading.dependencies import missing_dependency
from skilltrial.model.records import AgentOutput
from skilltrial.suite import read_suite
from skilltrial.suite.files import File
from skilltrial.suite.needs import Software, missing_from
from skilltrial.suite.requirements import Manifests
from skilltrial_local.packages.indexes import npm_indexes, pip_indexes
from skilltrial_local.packages.system import modules_in

PYPROJECT = """
[project]
name = "My_Skill"
dependencies = ["rich>=13", "my-skill[all]", "helper"]
[tool.uv.sources]
helper = { path = "helper" }
"""
PACKAGE_JSON = {"dependencies": {"docx": "^9", "@a/b": "", "own": "file:.", "git": "me/repo", "alias": "npm:other@1"}}


def suite_with(make_skill, files):
    folder = make_skill(cases(1), files=files)
    return read_suite(folder, folder.parent)


@pytest.mark.parametrize(
    ("files", "entries"),
    [
        (
            {"requirements.txt": "Pillow >= 10  # pictures\n-r more/a.txt", "more/a.txt": "a\n-r a.txt"},
            ["a", "pillow>=10"],
        ),
        ({"scripts/requirements.txt": "a==1 \\\n  --hash=sha256:00\r\n".encode("utf-16")}, ["a==1"]),
        (
            {"requirements.txt": "-e .\n.\n./a\nb @ https://h/b.zip\nc.whl\n-i https://h\n-r ../x\nd===/../usr\n-f ."},
            [],
        ),
        ({"pyproject.toml": PYPROJECT}, ["rich>=13"]),
        ({"scripts/a.py": '# /// script\n# dependencies = [\n#   "httpx<1",\n# ]\n# ///\n'}, ["httpx<1"]),
        ({"package.json": json.dumps(PACKAGE_JSON)}, ["npm:@a/b@*", "npm:docx@^9"]),
        ({"examples/app/requirements.txt": "torch", "assets/package.json": json.dumps(PACKAGE_JSON)}, []),
        (
            {"requirements.txt": "a==1\nb", "evals/config.yml": "packages: {pip: [A==2], npm: c}"},
            ["a==2", "b", "npm:c"],
        ),
        ({"requirements.txt": "b", "evals/config.yml": "packages: {pip: [a], discover: false}"}, ["a"]),
    ],
)
def test_manifests_give_only_packages_of_an_index(make_skill, files, entries):
    assert suite_with(make_skill, files).requirements.entries == entries


def test_what_is_not_applied_is_named_without_its_password(make_skill):
    files = {
        "requirements.txt": "-i https://me:secret@h/simple",
        "package.json": "{",
        "evals/config.yml": "packages: {brew: [jq]}",
    }
    config, unreadable, index = suite_with(make_skill, files).problems
    assert config.endswith("not applied: packages.brew")
    assert unreadable.startswith("no packages are installed from package.json: is not valid JSON")
    assert index.endswith("not applied: -i https://h/simple")


@pytest.mark.parametrize(
    "listed", ["pip: [a, -e .]", "pip: [a, b @ file:///b]", "npm: [a, ../b]", "npm: [a, b@file:.]"]
)
def test_a_listed_path_is_an_error(make_skill, listed):
    with pytest.raises(InputError, match=r"config.yml: packages.(pip|npm)\[1\]: must name a package"):
        suite_with(make_skill, {"evals/config.yml": f"packages:\n  {listed}"})


@given(
    st.lists(st.sampled_from([*"a1.-/@:=#[] \n\\", "-r", "file:", "git+", ".whl", ".tgz", "requirements.txt"])).map(
        "".join
    )
)
def test_no_text_gives_a_path_a_url_or_an_option(text):
    texts = {"requirements.txt": text, "package.json": json.dumps({"dependencies": {"a": text, text: "1"}})}
    found = Manifests({name: File(text.encode(), False) for name, text in texts.items()}).requirements
    for entry in (*found.pip, *found.npm):
        assert re.match(r"@?\w", entry)
        assert not re.search(r"file:|\.whl$|\.tgz$|@ ?[./]", entry)


def test_only_imports_and_programs_that_are_needed_and_absent_are_missing():
    script = '''"""Use it so:
import documented
"""
import os, yaml, absent.part as part, helper
from PIL import Image
try:
    import optional
except ImportError:
    optional = None
try:
    import required
except ImportError:
    sys.exit("install it")
subprocess.run(["soffice", "--headless"]); subprocess.run(["present"]); print(run["fps"])
'''
    body = (
        "```js\nconst d = require('docx'), fs = require('fs')\n```\n```bash\ncat a | pandoc -o b\nown_function x\n```"
    )
    texts = {
        "SKILL.md": manifest(body=body),
        "scripts/a.py": script,
        "scripts/helper.py": "",
        "tests/a.py": "import pytest",
    }
    files = {name: File(text.encode(), False) for name, text in texts.items()}
    wanted = Manifests({"requirements.txt": File(b"PyYAML\npillow", False)}).requirements
    missing = missing_from(files, Software(set(), "present".__eq__, wanted))
    assert missing == (["absent", "required"], ["docx"], ["pandoc", "soffice"])


@pytest.mark.parametrize(("call", "missing"), [("subprocess.run", "the program absent-name"), ("open", None)])
def test_a_program_that_a_python_script_lacks_is_told_from_a_missing_file(call, missing):
    code = f"import subprocess; {call}('absent-name')"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stderr
    assert missing_dependency(AgentOutput(status="ok", answer=shown, seconds=1)) == missing


def test_plan_says_that_chat_gets_no_packages(make_skill, options):
    (row,) = skilltrial.plan(make_skill(cases(1), files={"requirements.txt": "tides"}), **options)
    assert row.problems == ["chat runs no code, so it gets none of the skill's packages"]


@pytest.mark.parametrize(
    ("phrase", "spec", "verdict"),
    [("never", {}, "inconclusive"), ("never", {"sandbox": {"image": "default"}}, "no-effect"), ("4711", {}, "helps")],
)
async def test_a_cluster_names_what_it_does_not_install_and_does_not_blame_the_skill(phrase, spec, verdict):
    cluster, checks = FakeCluster(), [{"type": "contains", "phrase": phrase}, {"type": "not_contains", "phrase": "zz"}]
    cluster.add_files("skill", skill_files(cases(40, assertions=checks)) | {"requirements.txt": "tides"})
    async with cluster.operator():
        await cluster.evaluate("demo", agents=[{"name": "builtin", "model": "scripted"}], **spec)
        status = await cluster.at_rest("demo")
    assert "this sandbox installs no packages, so its image must hold these: tides" in json.dumps(status)
    assert status["results"][0]["verdict"] == verdict


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PIP_CONFIG_FILE": os.devnull, "OPENAI_API_KEY": "k"})
    return tmp_path


def test_uv_names_the_indexes_unless_pip_does(home):
    tables = (
        '[[index]]\nname = "our-own"\nurl = "https://a/simple"\ndefault = true\n[[index]]\nurl = "https://b/simple"'
    )
    write_files(home, {".config/uv/uv.toml": tables})
    os.environ.update(UV_INDEX_OUR_OWN_USERNAME="me", UV_INDEX_OUR_OWN_PASSWORD="p@ss", PIP_TARGET="/x")
    assert pip_indexes().variables == {
        "PIP_RETRIES": "2",
        "PIP_INDEX_URL": "https://me:p%40ss@a/simple",
        "PIP_EXTRA_INDEX_URL": "https://b/simple",
    }
    write_files(home, {"pip.conf": "[global]\nindex_url = https://c/simple\n[install]\nindex-url = https://d/simple"})
    os.environ["PIP_CONFIG_FILE"] = str(home / "pip.conf")
    assert pip_indexes().variables["PIP_INDEX_URL"] == "https://d/simple"


def test_steps_that_run_code_get_no_credential_and_only_the_archives_of_a_folder(home):
    write_files(
        home,
        {".npmrc": "@a:registry=https://u:p@r/\n//r/:_authToken=t", "key.pem": "", "in/a.whl": "", "in/tax.pdf": ""},
    )
    os.environ.update(HTTPS_PROXY="u:p@proxy:3128", PIP_CLIENT_CERT=str(home / "key.pem"), PIP_FIND_LINKS="~/in")
    assert npm_indexes(home).anonymous.variables == {
        "HTTPS_PROXY": "proxy:3128",
        "npm_config_@a:registry": "https://r/",
    }
    assert home / "key.pem" in pip_indexes().paths
    assert pip_indexes().anonymous.paths == [home / "in/a.whl"]


def test_a_zip_file_on_the_python_path_is_passed_over(tmp_path):
    write_files(tmp_path, {"site/tides.py": "", "bundle.zip": ""})
    assert modules_in([tmp_path / "site", tmp_path / "bundle.zip"]) == {"tides"}
