import pytest

from harness.skills import cases, manifest
from skilltrial.errors import InputError
from skilltrial.suite import read_suite


@pytest.mark.parametrize(
    ("text", "name", "description", "note"),
    [
        ("---\nname: other\ndescription: >-\n  One\n  line\nextra: [1]\n---\n", "other", "One line", None),
        ("---\nName: demo\ndescription: Steps: 1) a\n  and: b\n---\n", "demo", "Steps: 1) a and: b", "not valid YAML"),
        ("---\nname: demo\ndescription:\xa0d\n---\n", "demo", "d", "no-break space"),
        ("---\nname: ../up\ndescription: d\n---\n", "demo", "d", "no usable name"),
        ("---\nname: demo\n---\n", "demo", "", "no description"),
        ("# Just a body", "demo", "", "does not open with front matter"),
    ],
)
def test_front_matter_is_read_leniently_and_its_faults_are_named(make_skill, text, name, description, note):
    folder = make_skill(cases(1), files={"SKILL.md": text})
    suite = read_suite(folder, folder)
    assert suite.skill.name == name
    assert suite.skill.description == description
    assert note in suite.problems[0] if note else suite.problems == []


def test_a_manifest_in_another_encoding_is_refused(make_skill):
    folder = make_skill([], files={"SKILL.md": "---\nname: caf\xe9\n---\n".encode("latin-1")})
    with pytest.raises(InputError, match=r"SKILL\.md: is not UTF-8"):
        read_suite(folder, folder)


def test_the_agent_is_never_given_evaluator_files_or_secrets(make_skill):
    kept = {"scripts/run.sh": "x", "references/evals/guide.md": "x", ".env.example": "x"}
    nested = {"parts/inner/SKILL.md": manifest("inner"), "parts/inner/evals/evals.json": "[]"}
    folder = make_skill(cases(1), files=kept | nested | {"BENCHMARK.md": "x", ".env": "KEY=1", ".git/config": "x"})
    assert set(read_suite(folder, folder).skill.tree.files) == {"SKILL.md", "parts/inner/SKILL.md", *kept}


@pytest.mark.parametrize(
    ("target", "cause"), [("../../outside.txt", "leads outside"), ("evals/evals.json", "may not see")]
)
def test_links_cannot_bring_in_what_is_not_the_skills(make_skill, tmp_path, target, cause):
    folder = make_skill(cases(1))
    (tmp_path / "outside.txt").write_text("private")
    (folder / "link").symlink_to(target)
    with pytest.raises(InputError, match=cause):
        read_suite(folder, folder)


@pytest.mark.parametrize("target", ["gone.md", ".", "..", "link"])
def test_a_link_to_nothing_or_in_a_circle_costs_the_skill_only_that_link(make_skill, target):
    folder = make_skill(cases(1), files={"assets/a.md": "A"})
    (folder / "assets/link").symlink_to(target)
    suite = read_suite(folder, folder)
    assert (len(suite.cases), set(suite.skill.tree.files)) == (1, {"SKILL.md", "assets/a.md"})
    assert suite.problems == ["links that lead to nothing or in a circle are left out: assets/link"]


def test_a_case_is_not_run_without_an_input_whose_link_leads_to_nothing(make_skill):
    with_input, other = cases(2)
    folder = make_skill([with_input | {"files": ["evals/data"]}, other], files={"evals/data/a.csv": "A"})
    (folder / "evals/data/b.csv").symlink_to("gone.csv")
    suite = read_suite(folder, folder)
    assert [case.id for case in suite.cases] == ["1"]
    assert "is a link to nothing" in suite.problems[0]


@pytest.mark.parametrize(
    ("statement", "is_usage"),
    [
        ("The agent read SKILL.md before acting", True),
        ("Loads the code-book skill", True),
        ("The code-book skill is not triggered", True),
        ("Runs scripts/lookup.py with the harbour's name", True),
        ("The answer gives the code 4711", False),
        ("Recommends a lookup table", False),
        ("Uses metric units", False),
        ("Routes to some-other-skill-name", True),
        ("Identifies the candidate's top three skills", False),
        ("Uses a skill level of 3", False),
        ("Output matches the reference file", False),
        ("Reads the paper and lists its references", False),
        ("Creates a CHANGELOG.md with an entry", False),
        ("Follows CHANGELOG.md", True),
        ({"type": "tool-arg-contains", "name": "bash", "path": "command", "value": "scripts/lookup.py"}, True),
        ({"type": "tool-called", "name": "bash"}, False),
    ],
)
def test_checks_that_only_a_skills_user_can_pass_are_usage(make_skill, statement, is_usage):
    folder = make_skill(
        cases(1, assertions=[statement]), "code-book", files={"scripts/lookup.py": "", "CHANGELOG.md": ""}
    )
    assert read_suite(folder, folder).cases[0].checks[0].usage is is_usage
