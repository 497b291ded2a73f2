"""Cases that the skill's own code grades: by `evals/grader.py`, or by a task's tests."""

from pathlib import Path

from skilltrial.model.cases import Case, Check, CustomGrader
from skilltrial.suite.case_fields import WrittenCase
from skilltrial.suite.files import Tree, is_private, read_tree
from skilltrial.suite.settings import Settings

REWARD = Check(text="The reward that the skill's own grader gives.", kind="grader", usage=False)


def read_custom_grader(evals: Path, root: Path, settings: Settings) -> tuple[str, Tree] | None:
    """The script's name, and the files that it runs with."""
    script = next((name for name in ("grader.py", "grader.sh") if (evals / name).exists()), None)
    if script is None:
        return None
    if settings.grading_mode == "default":
        settings.notes.append(f"evals/{script} is not run: set grading.mode in evals/config.yml to use it")
        return None
    beside = (path for path in sorted(evals.iterdir()) if path.suffix in (".py", ".sh") or path.name == "targets")
    files = {
        f"{path.name}/{name}".rstrip("/"): file
        for path in beside
        for name, file in read_tree(path, root, is_private).items()
    }
    return script, Tree(files)


def with_grader(case: Case, grader: CustomGrader, counts: bool, alone: bool) -> Case:
    """Give the case a grader. Its reward is an outcome check if `counts`, and the only one if `alone`."""
    kept = [check for check in case.checks if check.usage or not alone]
    return case.with_changes(grader=grader, checks=[*kept, REWARD] if counts else kept)


def entry_for(written: WrittenCase, skill_name: str, settings: Settings) -> dict[str, object]:
    """The case as graders written for NVIDIA SkillEvaluator read it."""
    case = written.case
    return written.fields | {
        "id": case.id,
        "question": case.prompt,
        "ground_truth": case.reference,
        "expected_behavior": [check.text for check in case.checks if check.kind != "script_run"],
        "evaluated_skill": skill_name,
        "skill_workspace_mode": "group" if settings.companions else "isolated",
        "grading_mode": settings.grading_mode,
        "custom_grader": True,
    }
