"""The documents that the page asks for by name. In JSON, fields are in camel case, and nulls are left out.

The page knows the name `catalog`, and builds `changes/OLD/NEW` from the ids of two results. Every other name is given
in the document that leads to it, and is null where this source does not have the document.
"""

from datetime import datetime
from typing import Literal

from skilltrial.evaluation.changed_cases import ChangedCase
from skilltrial.model.cells import Arm
from skilltrial.reports.notices import Notice
from skilltrial.reports.studies import StudyPage
from skilltrial.reports.trial_detail import TrialStatus
from skilltrial.scoring.results import Lift, Means, Result, Scores
from skilltrial.scoring.suite_lift import SuiteLift
from skilltrial.util.schema import Schema

CATALOG = "catalog"


class ResultRow(Schema):
    """One agent's result in one run, or a skill that has none."""

    id: str
    skill: str  # It names the skill in addresses: its name, after its namespace, and before a mark if it has namesakes.
    agent: str  # This names the agent with its model, in addresses too.
    run: str | None = None
    skill_document: str
    document: str | None = None
    kind: Literal["skill", "task", "oracle", "triggers", "unmeasured"]
    phase: str  # Complete, Capped, Failed or Unfinished
    problem: str | None = None  # One line says why it is not complete, or why its task is not sound.
    verdict: str | None = None  # The oracle's finding takes its place.
    caveat: str | None = None
    summary: str | None = None  # This stands in for the lift of a trigger set.
    lift: Lift = Lift()
    score: Scores = Scores()
    pairs: int = 0
    planned_pairs: int = 0
    lost_trials: int = 0
    losing_cases: int = 0
    cost_increase: Lift = Lift()
    trial_cost_usd: Means = Means()
    trial_tokens: Means = Means()
    cost_usd: float | None = None  # This is what measuring cost.
    digest: str | None = None  # Results with one digest are of one revision.
    commit: str | None = None
    date: datetime | None = None
    # Only a catalog's ranking has these four.
    rank: int | None = None
    shrunk_lift: float | None = None
    confirmed: bool = False
    unearned: str | None = None
    # Only a skill's document has this: the id of the same agent's result for the revision before.
    previous: str | None = None


class SuiteRow(Schema):
    agent: str
    suite: SuiteLift
    remarks: list[str]


class Catalog(Schema):
    title: str
    noun: str  # skill or task
    is_shared: bool = False  # It then has no prompts, transcripts, files or commands.
    is_live: bool = False  # The page then asks again, every second, for the documents on view.
    unread_skills: int = 0  # The server has yet to read so many.
    notices: list[Notice] = []
    cost_usd: float | None = None
    suites: list[SuiteRow] = []
    soundness: str | None = None
    studies: list[StudyPage] = []
    results: list[ResultRow]


class SkillHistory(Schema):
    skill: str
    description: str | None = None
    results: list[ResultRow]  # The newest comes first.


class FigureRow(Schema):
    name: str
    without: str
    with_skill: str
    change: str
    lift: Lift | None = None
    explanation: str | None = None


class TrialRow(Schema):
    status: TrialStatus
    score: float | None = None
    skill_loaded: bool | None = None
    tokens: float | None = None
    seconds: float | None = None
    cost_usd: float | None = None
    cause: str | None = None  # This says why it was lost.
    document: str | None = None  # This names its TrialDetail.


class AttemptRow(Schema):
    attempt: int
    difference: float | None = None
    trials: dict[Arm, TrialRow]  # An arm that has not run is absent.


class CaseRow(Schema):
    id: str
    negative: bool = False
    prompt: str | None = None
    reference: str | None = None
    score: Scores = Scores()
    lift: float | None = None
    is_loser: bool = False
    why: list[str] = []  # These say why it lost.
    worst_attempt: int | None = None  # This attempt shows why it lost.
    wrongly_loaded: bool = False  # It is negative, and some attempt loaded the skill.
    attempts: list[AttemptRow] = []


class ResultDetail(Schema):
    row: ResultRow
    result: Result | None = None
    arm_names: dict[Arm, str]
    notices: list[Notice] = []  # These come before the verdict.
    scores: list[FigureRow] = []
    effort: list[FigureRow] = []
    spend: dict[str, str] = {}  # This gives what measuring cost, in all and for each role.
    remarks: list[str] = []
    cases: list[CaseRow] = []  # Losers come first.
    cases_notice: Notice | None = None  # This says which cases or transcripts are missing, and where they are.
    facts: dict[str, str] = {}
    not_tested: list[str] = []


class FileChange(Schema):
    path: str
    change: Literal["added", "removed", "changed"]
    diff: str | None = None  # These are the hunks of a unified diff. It is null unless the file is a text.


class Changes(Schema):
    old: ResultRow
    new: ResultRow
    verdict: str | None = None
    score_change: Lift = Lift()
    lift_change: Lift = Lift()
    pairs: int = 0
    differences: list[str] = []  # This names what differs besides the skill's files.
    notes: list[str] = []  # These include why the two cannot be compared.
    cases: list[ChangedCase] = []  # The greatest fall comes first.
    edits: dict[str, list[str]] = {}  # These are the ids of the cases that were added, removed or edited.
    files: list[FileChange] = []


class Block(Schema):
    # A section is a page, a slide or a sheet, and holds the blocks up to the next one.
    kind: Literal["section", "heading", "paragraph", "item", "table", "picture"]
    text: str = ""
    level: int | None = None  # A heading's or an item's starts at 1.
    rows: list[list[str]] | None = None
    is_grid: bool = False  # The table is a sheet's, and starts at A1.
    source: str | None = None  # This is a data: URL of a JPEG that skilltrial has encoded.


class Preview(Schema):
    path: str
    size: int
    kind: Literal["text", "markdown", "html", "svg", "blocks", "none"]
    text: str | None = None
    blocks: list[Block] = []
    note: str | None = None  # This says what the preview leaves out, or why there is none.
