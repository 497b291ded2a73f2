"""What the commands write to the terminal."""

from harness.in_process import command
from harness.skills import write_files
from skilltrial.evaluation.outcomes import not_run
from skilltrial_cli.output.display import show_results


def test_an_error_that_names_a_skills_folder_cannot_control_the_terminal(tmp_path):
    folder = "a\x1b]0;title\x07b"
    write_files(tmp_path, {f"{folder}/SKILL.md": "# Harbour", f"{folder}/evals/evals.json": "{"})
    done = command("rate", tmp_path, "--no-project", "--store", tmp_path / ".skilltrial")
    assert done.stderr.startswith("error: ")
    assert "a ]0;title b" in done.stderr


def test_results_without_a_model_name_none(capsys):
    show_results([not_run("harbour", None, [])], ranking=[], has_suite=False)
    assert "Scores and lift are in points out of 100." in capsys.readouterr().out.splitlines()


def test_a_backup_speaks_of_one_object_in_the_singular(tmp_path):
    write_files(tmp_path / "store", {"index/_local/harbour/run.json": "{}"})
    backup = "backup", tmp_path / "copy", "--no-project", "--store", tmp_path / "store"
    assert command(*backup).stdout.startswith("Copied 1 object ")
    assert command(*backup).stdout.endswith("; 1 object was there already.\n")
