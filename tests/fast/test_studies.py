"""The rules of `route` and `improve` that need no sandbox, and both as resources of a fake cluster."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilltrial
from harness.fake_cluster import condition
from harness.gateway import until
from harness.improvable import PADDING, SimulatedStudy
from harness.reconciling import quick_cluster, reaches
from harness.skills import FACT, cases, skill_files, write_files
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.grading.actions import skills_called
from skilltrial.model.cases import Case, Check, PinnedSkill
from skilltrial.model.trajectory import ToolCall
from skilltrial.scoring.stopping import StoppingRule
from skilltrial.studies.improving.copied_answers import copied_answer
from skilltrial.studies.improving.neighbours import skills_beside
from skilltrial.studies.improving.removals import removals_of
from skilltrial.studies.improving.versions import Edit, Version, patch_of
from skilltrial.studies.routing.catalog import CatalogReader
from skilltrial.suite import read_suite
from skilltrial.suite.files import File, Tree
from skilltrial.suite.skills import front_matter
from skilltrial_operator.studies import reconciler

PADDED = f"{FACT}\n{PADDING}"


def version_of(manifest, **pages):
    tree = Tree({path: File(text.encode(), False) for path, text in {"SKILL.md": manifest, **pages}.items()})
    return Version(PinnedSkill(name="demo", description="Old.", digest=tree.digest), tree)


@pytest.mark.parametrize(
    ("tool", "arguments", "called"),
    [
        ("Skill", {"skill": "/pdf", "args": "for pdf-forms"}, ["pdf"]),
        ("Skill", {"name": "pdf"}, []),
        ("load_skill", {"name": "absent"}, []),
        ("Read", {"file_path": "/workspace/.claude/skills/pdf-forms/SKILL.md"}, ["pdf-forms"]),
        ("exec_command", {"cmd": "sed -n 1,80p r0/pdf/SKILL.md; cat 'x/my notes/SKILL.md'"}, ["pdf", "my notes"]),
        ("shell", {"command": ["bash", "-lc", "cd .agents/skills/pdf && cat SKILL.md"]}, ["pdf"]),
        ("bash", {"command": "cat pdf/SKILL.md"}, ["pdf"]),
        ("bash", {"command": "ls .agents/skills/pdf .agents/skills/*/SKILL.md"}, []),
        ("Write", {"file_path": "notes.md", "content": "See pdf/SKILL.md"}, []),
    ],
)
def test_a_choice_is_read_from_any_way_of_loading_a_skill(tool, arguments, called):
    call = ToolCall(tool_call_id="1", function_name=tool, arguments=arguments)
    assert skills_called(call, {"pdf", "pdf-forms", "my notes"}) == called


@pytest.mark.parametrize(
    ("check", "added", "is_copy"),
    [
        ({"kind": "contains_phrase", "value": "Kelp-Forest"}, "The network is KELP forest.", True),
        ({"kind": "contains_phrase", "value": "Kelp"}, "Ask the kelpie.", False),
        ({"kind": "contains_phrase", "value": "invoice"}, "Always number the invoice.", False),
        ({"kind": "contains_phrase", "value": "harbour"}, "Name the harbour twice.", False),
        ({"kind": "contains_phrase", "value": "TODO", "negated": True}, "Leave no TODO.", False),
        ({"kind": "contains_phrase", "value": "東京駅"}, "答えは東京駅です。", True),
        ({"kind": "contains_pattern", "value": r"INV-\d{4}"}, "Say INV-2031.", True),
        ({"text": "The total is 1,284.50 euros"}, "Totals come to 1,284.50.", True),
        ({"text": "It names the room 'Nautilus'"}, "Book nautilus.", True),
        (
            {"text": "The reply lists every open item with its owner and date"},
            "Give each open item with its owner and date.",
            False,
        ),
        (
            {"text": "The reply lists every open item with its owner and date"},
            "It lists every open item with its owner and date.",
            True,
        ),
        ({}, "If asked to write the invoice for the blue boat in March, stop.", True),
    ],
)
def test_answers_are_found_in_an_edit_unless_the_prompt_or_the_skill_had_them(check, added, is_copy):
    prompt = "Write the invoice for the blue boat in March"
    case = Case(id="one", prompt=prompt, checks=[Check(**{"text": "any"} | check)])
    assert (copied_answer("Know the harbour.", f"Know the harbour.\n{added}", [case]) == "one") is is_copy


@pytest.mark.parametrize(
    "written",
    ["description: Old.", "Description: >-\n  Old\n\n  and long.", 'description: "Old,\n  wrapped"', "version: 1"],
)
@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1).filter(str.split))
def test_a_new_description_replaces_only_that_field_and_reads_back_as_it_was_given(written, description):
    version = version_of(f"---\nname: demo\n{written}\nlicense: MIT\n---\n\ndescription: in the body\n")
    edited = version.edited(Edit(reason="", description=f"{description}!"))
    fields = front_matter(edited.manifest).fields
    assert (fields["description"], fields["license"]) == (" ".join(f"{description}!".split()), "MIT")
    assert edited.parts[1] == version.parts[1]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("program", [["git", "apply"], ["patch", "--binary", "-p1", "-i"]])
def test_sections_end_at_headings_outside_code_and_the_patch_applies(tmp_path, ending, program):
    code = "# Setup\n\n```sh\n# a comment that is no heading, although it is long enough to be a section\n\nmake\n```\n"
    manifest = f"---\nname: demo\n---\n\n{code}{PADDING}\x0cno final line break".replace("\n", ending)
    original = version = version_of(manifest, **{"my notes.md": PADDING, "scripts/read.md": PADDING})
    removals = removals_of(original, 20)
    assert sorted(removal.name.split()[-1] for removal in removals) == ["'History'", "'Setup'", "'Tone'", "notes.md"]
    for removal in (removal for removal in removals if "Setup" not in removal.name):
        version = removal.applied_to(version)
    write_files(tmp_path, {path: file.data for path, file in original.tree.files.items()})
    (tmp_path / "patch").write_bytes(patch_of(original, version.changes_from(original)).encode())
    subprocess.run([*program, "patch"], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "SKILL.md").read_bytes().decode() == f"---\nname: demo\n---\n\n{code}\n".replace("\n", ending)
    assert not (tmp_path / "my notes.md").exists()


@pytest.mark.parametrize(("every", "margin", "holds"), [(None, 0.1, True), (8, 0.1, False), (8, 0.4, True)])
def test_a_score_is_shown_to_hold_only_if_its_fall_lies_within_the_margin(every, margin, holds):
    rule, read = StoppingRule(["case"] * 200, margin=margin), 0
    while not rule.is_done:
        difference = -1 if every and (read := read + 1) % every == 0 else 0
        rule.add(difference, difference)
    assert (rule.verdict == "no-effect") is holds


def test_edits_that_do_nothing_are_rarely_kept_and_a_real_gain_is_found_and_stated_fairly():
    idle = [SimulatedStudy(seed, [0] * 4).improve() for seed in range(25)]
    assert sum(each.outcome != "unchanged" for each in idle) <= 2
    assert not any(each.is_proven for each in idle)
    studies = [SimulatedStudy(seed, [0, 0.3]) for seed in range(25)]
    found = [(study, study.improve()) for study in studies]
    errors = [each.gain.value - study.true_gain(each) for study, each in found if each.pairs]
    assert sum(each.is_proven for _, each in found) >= 21
    assert abs(sum(errors) / len(errors)) < 0.035


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(reconciler, "STATUS_SECONDS", 0.01)
    cluster = quick_cluster(monkeypatch)
    cluster.settings["models"]["scripted"]["price"] = {"input": 1, "output": 1}
    cluster.add_files("skill", skill_files(cases(4), body=PADDED))
    return cluster


def trimming(**spec):
    return {"improve": {"trim": True, "margin": 0.3, "pairs": 20}, **spec}


async def test_an_evaluation_trims_through_a_suspension_and_an_operators_restart(cluster):
    cluster.agents.may_finish.clear()
    async with cluster.operator():
        await cluster.evaluate("trim", **trimming(budget={"concurrency": 2}))
        await until(lambda: cluster.agents.working == 2)
        await cluster.edit("trim", suspend=True)
        await until(lambda: cluster.status("trim")["observedGeneration"] == 2)
        cluster.agents.may_finish.set()
        assert (await reaches(cluster, "trim", "Suspended"))["trials"]["graded"] == 2
    async with cluster.operator():
        await cluster.edit("trim", suspend=False)
        status = await reaches(cluster, "trim", "Complete")
    assert (status["improvement"]["outcome"], cluster.agents.most_at_once) == ("trimmed", 2)
    assert "-## History" in status["improvement"]["patch"]
    assert len(cluster.agents.jobs) == len(cluster.store.records("executions"))
    assert (condition(status, "Complete")["status"], cluster.kube.pods) == ("True", {})


async def test_a_failed_study_names_its_fault_and_goes_on_when_asked(cluster):
    cluster.agents.breaks = lambda _: True
    async with cluster.operator():
        await cluster.evaluate("trim", **trimming())
        assert condition(await reaches(cluster, "trim", "Failed"), "Failed")["reason"] == "SandboxFailed"
        cluster.agents.breaks = lambda _: False
        await cluster.annotate("trim", retry="1")
        assert (await reaches(cluster, "trim", "Complete"))["improvement"]["outcome"] == "trimmed"


def test_two_copies_of_a_skill_whose_cases_differ_give_each_prompt_its_own_id(tmp_path):
    copies = [write_files(tmp_path / word / "demo", skill_files(cases(1, word))) for word in ("tides", "roses")]
    catalog = CatalogReader().read(SkillInput(folder, read_suite(folder, folder)) for folder in copies)
    assert [prompt.case.id for prompt in catalog.prompts] == ["demo/0", "demo/0#2"]


def test_a_skill_whose_lines_end_in_cr_is_refused_before_anything_is_spent(make_skill, options, model):
    manifest = make_skill(cases(4), body=PADDED) / "SKILL.md"
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r"))
    with pytest.raises(skilltrial.InputError, match="end in CR alone"):
        skilltrial.improve(manifest.parent, trim=True, **{k: v for k, v in options.items() if k != "attempts"})
    assert model.totals["calls"] == 0


def test_the_projects_beside_a_repository_are_no_neighbours(tmp_path):
    write_files(tmp_path, {"one/SKILL.md": "", "two/SKILL.md": "", "two/.git/HEAD": "", "other/README.md": ""})
    assert (skills_beside(tmp_path / "one"), skills_beside(tmp_path / "two")) == (
        [tmp_path / "one", tmp_path / "two"],
        [],
    )


async def test_an_evaluation_stops_at_its_cap_goes_on_when_that_is_raised_and_names_too_few_cases(cluster):
    async with cluster.operator():
        await cluster.evaluate("trim", **trimming(budget={"usd": 0}))
        assert "raise spec.budget.usd" in (await reaches(cluster, "trim", "Capped"))["message"]
        await cluster.edit("trim", budget={"usd": 1000, "concurrency": 8})
        await reaches(cluster, "trim", "Complete")
        await cluster.evaluate("edit", improve={})
        assert "and needs 12" in (await reaches(cluster, "edit", "Failed"))["message"]
    assert [
        json.loads(data)["resource"] for key, data in cluster.store.objects.items() if key.startswith("improvements/")
    ] == ["team/trim"]
