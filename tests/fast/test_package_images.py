"""Which skills get an image for their packages, and what `plan` says of it."""

import os

import pytest
import trustme

import skilltrial
from harness.skills import cases
from skilltrial.errors import InputError
from skilltrial.suite import read_suite
from skilltrial_local.packages import system
from skilltrial_local.sandboxes.containers.build_network import private_settings, users_network

STATUS = """\
Package: mawk
Status: install ok installed
Version: 1.3
Provides: awk, other (= 2)

Package: pandoc
Status: deinstall ok config-files
Version: 2
"""
SCRIPT = "import openpyxl, absent\nsubprocess.run(['soffice'])\nsubprocess.run(['qpdf'])\nsubprocess.run(['sed'])"


@pytest.fixture
def notes(make_skill, options, tmp_path, monkeypatch):
    """What `plan` says on a machine that has bubblewrap, and the packages of STATUS."""
    (tmp_path / "status").write_text(STATUS)
    (tmp_path / "bwrap").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(system, "DPKG_STATUS", tmp_path / "status")

    def notes(packages, script="", **more):
        skill = make_skill(cases(1), files={"evals/config.yml": f"packages: {packages}", "scripts/a.py": script})
        (row,) = skilltrial.plan(skill, **options | {"agent": "builtin"} | more)
        return row.problems

    return notes


@pytest.mark.parametrize("entries", ["mawk", "awk, other", "mawk=1.3"])
def test_system_packages_that_this_machine_has_need_no_container(notes, entries):
    assert notes(f"{{apt: [{entries}]}}") == []


@pytest.mark.parametrize("entry", ["pandoc", "mawk=1.4"])
def test_any_other_chooses_a_container_unless_the_user_has_chosen(notes, entry):
    assert notes(f"{{apt: [{entry}]}}") == [f"both arms run in a container that has these: apt:{entry}"]
    assert notes(f"{{apt: [awk, {entry}]}}", sandbox="bubblewrap") == [
        f"this sandbox installs no system packages, so it must already have these: apt:{entry}"
    ]


def test_plan_names_what_the_usual_image_will_lack_and_does_not_guess_at_another(notes):
    packages = "{pip: [openpyxl], apt: [libreoffice-calc]}"
    installed = "both arms run in a container that has these: openpyxl, apt:libreoffice-calc"
    assert notes(packages, SCRIPT, sandbox="container") == [
        installed,
        "it imports absent, which nothing provides: list packages.pip in evals/config.yml",
        "it runs qpdf, which the sandbox lacks: list packages.apt in evals/config.yml",
    ]
    assert notes(packages, SCRIPT, image="example/own:1") == [installed]
    assert notes("{}", SCRIPT, sandbox="container") == [
        "it imports absent, openpyxl, which nothing provides: list packages.pip in evals/config.yml",
        "it runs qpdf, soffice, which the sandbox lacks: list packages.apt in evals/config.yml",
    ]


@pytest.mark.parametrize("entry", ["-oDebug=1", "./a.deb", "a.deb", "bash-", "jq; id", "jq\\nRUN id", "lib*", "jq=1-"])
def test_only_the_name_of_a_system_package_is_taken(make_skill, entry):
    skill = make_skill(cases(1), files={"evals/config.yml": f'packages: {{apt: [g++, "{entry}"]}}'})
    with pytest.raises(InputError, match=r"packages\.apt\[1\]: must name a package"):
        read_suite(skill, skill)


def test_a_build_gets_the_certificates_of_a_bundle_and_not_its_key(tmp_path, monkeypatch):
    authority = trustme.CA()
    (tmp_path / "bundle.pem").write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "bundle.pem"))
    assert users_network()[1] == authority.cert_pem.bytes()


def test_a_build_gets_no_login_and_no_public_index_in_place_of_one_on_a_disk(tmp_path, monkeypatch):
    variables = {"HOME": str(tmp_path), "PIP_CONFIG_FILE": os.devnull, "NPM_CONFIG_GLOBALCONFIG": os.devnull}
    monkeypatch.setattr(os, "environ", variables)
    assert private_settings("pip") == private_settings("npm") == {}
    variables["PIP_EXTRA_INDEX_URL"] = "file:///wheels https://me:secret@index.test/simple"
    assert users_network()[0] == dict.fromkeys(("PIP_EXTRA_INDEX_URL", "UV_INDEX"), "https://index.test/simple")
    assert private_settings("pip")["PIP_EXTRA_INDEX_URL"] == "https://me:secret@index.test/simple"
    variables["PIP_INDEX_URL"] = "file:///mirror"
    assert users_network()[0]["PIP_NO_INDEX"] == "1"
