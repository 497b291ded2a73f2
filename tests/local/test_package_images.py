"""In containers, a skill's packages are built into an image."""

import json
import os

import pytest

from harness.local import serving
from harness.packages import PASSWORD, Index, wheel
from harness.skills import cases, manifest, write_files
from skilltrial.model.packages import DEFAULT_IMAGE

SCRIPT = "print('The harbour code is 4711.')\n" * 10
# The stand-in gets the pip that the public image has, and a repository of one package in place of Debian's.
# The stand-in for Node.js would look for OpenSSL's settings in root's home.
BASE = f"""\
FROM {DEFAULT_IMAGE}
COPY pilot /pilot
RUN python3 -m zipfile -e /usr/share/python-wheels/pip-*.whl /usr/lib/python3/dist-packages \\
 && mkdir /repo && cd /repo && dpkg-deb --build /pilot pilot.deb && rm -r /etc/apt/sources.list* \\
 && (cat /pilot/DEBIAN/control; echo Filename: pilot.deb; stat -c 'Size: %s' pilot.deb) > Packages \\
 && echo SHA256: $(sha256sum < pilot.deb | cut -c-64) >> Packages \\
 && echo 'deb [trusted=yes] file:/repo ./' > /etc/apt/sources.list
ENV OPENSSL_CONF=/dev/null
USER 1000
"""
CONTROL = "Package: pilot\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: {}\n"


@pytest.fixture
def podman(podman, laptop, tmp_path):
    """Its base is new each time, so that no image of an earlier test will do."""
    before = set(podman("images", "--all", "--quiet").split())
    files = {"pilot/DEBIAN/control": CONTROL.format(tmp_path), "pilot/usr/bin/pilot.sh": "echo apt"}
    podman.build("localhost/with-pip:1", write_files(tmp_path / "base", files | {"Dockerfile": BASE}))
    laptop.environment["DOCKER_HOST"] = podman.address
    yield podman
    assert podman.containers() == []  # Removing the images would hide one that was left.
    podman("rmi", "--force", "--ignore", *set(podman("images", "--quiet").split()) - before)


@pytest.fixture
def index(laptop, tmp_path):
    """Every package needs the password."""
    index = Index()
    with serving(index.application()) as url:
        npmrc = f"registry={url}/private/npm/\n{url.removeprefix('http:')}/private/npm/:_authToken={PASSWORD}\n"
        home = write_files(
            tmp_path / "home", {".npmrc": npmrc, ".netrc": f"machine 127.0.0.1 login me password {PASSWORD}"}
        )
        laptop.environment |= {
            "HOME": str(home),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/private/simple",
        }
        laptop.environment["XDG_CACHE_HOME"] = str(home / ".cache")
        yield index


def test_both_arms_and_the_grader_get_an_image_without_the_login_and_never_one_with_the_skill(
    laptop, podman, index, make_skill, tmp_path
):
    shipped = {"tides_x/skills/other/SKILL.md": manifest("other"), "tides_x/published.py": SCRIPT}
    index.files |= wheel("tides", {"tides.py": "from moon import NAME"} | shipped, requires=["moon"])
    index.files |= wheel("moon", {"moon.py": "NAME = 'pip'"})
    index.add_npm("buoy", {"index.js": "console.log('npm')"}, scripts={"postinstall": "env > seen"})
    files = {
        "requirements.txt": "tides>=1",
        "evals/config.yml": "grading: {mode: custom_only}\npackages: {npm: [buoy], apt: [pilot]}",
        "evals/grader.py": "import tides; open('/logs/verifier/reward.txt', 'w').write('1')",
    }
    skill = make_skill(cases(1), files=files)
    make_skill(cases(1), "leaky", files=files | {"scripts/code.py": SCRIPT.replace("\n", "\r\n")})
    uses = (
        "sh /usr/bin/pilot.sh; python3 -c 'import tides; print(tides.NAME)'; echo \"import 'buoy'\" > a.mjs; node a.mjs"
    )
    looks = f"find /usr /opt/packages -name SKILL.md -path '*tides*'; grep -rl {PASSWORD[:-1]}. /opt/packages/[np][pi]*"
    options = ["--image=localhost/with-pip:1", f"--agent=command:{uses}; {looks}; ls /node_modules/buoy/seen; id -u"]
    done = laptop.run("skills", *options)
    sound, leaky = done.json["results"]
    assert sound["score"] == {"with": 1, "without": 1}, sound["problems"]
    answers = [record["report"]["answer"].split() for record in laptop.records("executions")]
    assert answers == [["apt", "pip", "npm", "/node_modules/buoy/seen", "10001"]] * 2
    assert (done.returncode, leaky["pairs"]) == (3, 0)
    assert "tides_x/published.py is a copy of one of the skill's files" in str(leaky["problems"])
    assert sorted(index.downloads) == ["buoy.tgz", "moon-1.0-py3-none-any.whl", "tides-1.0-py3-none-any.whl"]
    plan = json.loads(
        next(path for path in laptop.store.glob("**/*.json") if '"bases"' in path.read_text()).read_text()
    )
    name = plan["cases"][0]["container"]["image"].partition("@")[0]
    assert PASSWORD not in podman("inspect", name) + done.stdout + done.stderr

    (skill / "evals/grader.py").write_text(files["evals/grader.py"].replace("'1'", "'0.5'"))
    regraded = laptop.command("regrade", skill, "--json")
    assert regraded.result["score"] == {"with": 0.5, "without": 0.5}
    assert "Building" not in regraded.stderr

    def stored_after(step):
        """The image is replaced, as by a build on another day."""
        podman.build(name, write_files(tmp_path / "later", {"Dockerfile": f"FROM {name}\n{step}"}))
        return laptop.plan(skill, *options, "--attempts=1").json["skills"][0]["storedTrials"]

    assert "moon==1.0" in next((tmp_path / "home/.cache/skilltrial/versions").iterdir()).read_text()
    assert stored_after("RUN touch /another-day") == 2
    assert stored_after("RUN sed -i s/moon==1.0/moon==2.0/ /opt/packages/versions") == 0
