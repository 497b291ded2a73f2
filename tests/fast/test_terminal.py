"""What the commands write to the terminal."""

from harness.in_process import command
from harness.skills import write_files


def test_an_error_that_names_a_skills_folder_cannot_control_the_terminal(tmp_path):
    folder = "a\x1b]0;title\x07b"
    write_files(tmp_path, {f"{folder}/SKILL.md": "# Harbour", f"{folder}/evals/evals.json": "{"})
    done = command("rate", tmp_path, "--no-project", "--store", tmp_path / ".skilltrial")
    assert done.stderr.startswith("error: ")
    assert "a ]0;title b" in done.stderr
