"""`run --watch`: the chosen cases run again at each edit, in a process that has already started."""

import gc

from skilltrial.errors import InputError
from skilltrial.model.phases import Reason
from skilltrial.reports.figures import dollars
from skilltrial_cli.exit_codes import EXIT_BLOCKED
from skilltrial_cli.interrupts import restoring_signals, run_interruptibly
from skilltrial_cli.output.progress import showing_steps
from skilltrial_cli.output.results import show_evaluation
from skilltrial_cli.output.steps import TrialLabels
from skilltrial_cli.output.terminal import long_note, note
from skilltrial_local import running
from skilltrial_local.edits import Edits
from skilltrial_local.evaluation import Evaluation
from skilltrial_local.options import EvaluateOptions


def run_at_each_edit(options: EvaluateOptions, labels: TrialLabels) -> int:
    """It goes on until Ctrl-C, or until one cap, which holds for all its runs together, is reached."""
    edits, spent_usd = Edits(options), 0.0
    evaluation: Evaluation | None = _run(options, labels)
    while True:
        if evaluation:
            spent_usd += evaluation.added_usd
            if any(problem.reason is Reason.CAPPED for problem in evaluation.problems):
                note(f"--watch has spent {dollars(spent_usd)} of its --max-cost, and the rest does not pay for a run.")
                return EXIT_BLOCKED
        note("Watching for edits. Ctrl-C stops.")
        gc.unfreeze()  # Each run freezes what the last one has left.
        gc.collect()
        edits.wait()
        note("")
        left_usd = None if options.max_cost is None else max(options.max_cost - spent_usd, 0)
        try:
            evaluation = _run(options.model_copy(update={"max_cost": left_usd, "fresh": False}), labels)
        except InputError as error:  # The next edit may mend it. Nothing is paid for before the files are read.
            long_note(f"error: {error}")
            evaluation = None


def _run(options: EvaluateOptions, labels: TrialLabels) -> Evaluation:
    with restoring_signals(), showing_steps(labels) as on_event:
        evaluation = run_interruptibly(running.run(options, on_event))
    show_evaluation(evaluation, as_json=False)
    return evaluation
