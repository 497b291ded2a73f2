"""Every key of the store is built and split here. docs/architecture.md draws the layout."""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from skilltrial.model import keys_v1
from skilltrial.model.cases import PinnedSkill
from skilltrial.model.cells import Trial

LOCAL_TENANT = "_local"  # Any other tenant is a namespace, and no namespace can have this name.
ARCHIVES, INDEX, TRIALS, RESOURCES, SWEEPS, REPORTS = "archives", "index", "trials", "resources", "sweeps", "reports"
LEASES, DAMAGED, NAMESPACE_SPEND, LOCAL = "leases", "damaged", "spend", "local"
CLASSES, LEDGER, ROUTINGS, IMPROVEMENTS = "classes", "ledger", "routings", "improvements"
OPERATORS = "operators"  # Its records mix namespaces, so it is none of the top folders that tenants are shown.
MODEL_ADDRESSES = f"{OPERATORS}/addresses"
UNRUN_TASKS, PARTIAL_INDEX = f"{LOCAL}/unrun", f"{LOCAL}/partial"
# Format 1 kept each run's trials beside its plans.
LOCAL_SKILLS_V1, EVALUATIONS_V1, HISTORY_V1 = f"{LOCAL}/skills", "evaluations", "history"
TOP_FOLDERS = frozenset(
    {ARCHIVES, INDEX, TRIALS, RESOURCES, SWEEPS, REPORTS, LEASES, DAMAGED, NAMESPACE_SPEND, LOCAL, CLASSES, LEDGER}
    | {ROUTINGS, IMPROVEMENTS, EVALUATIONS_V1, HISTORY_V1}
)

TrialRecord = Literal["executions", "grades", "rewards", "ratings", "faults", "losses", "probes"]
# Only names of these forms are records. Anything else, such as desktop.ini or "x (copy).json", is ignored.
TRIAL_RECORD_NAME = re.compile(r"([0-9a-f]{20}-(\d+)-with(?:out)?)((?:\.[0-9a-z]+)*)\.json")
RECORD_NAME = re.compile(r"[0-9a-zT.-]+\.json")
NUMBERED_NAME = re.compile(r"(?:(.*)\.)?(\d{6,})\.json")
AGENT_STAGE = "agent"
WHOLE_PLACE = re.compile(
    rf"(s3://.+)/(?:(?:{RESOURCES}|{TRIALS}|{EVALUATIONS_V1})(?:/[^/]+){{3}}|{REPORTS}(?:/[^/]+){{4}})"
)
PART_OF_A_PLACE = re.compile(rf"(s3://.+?)/(?:{EVALUATIONS_V1}|{REPORTS}|{LOCAL_SKILLS_V1})/.+")


def store_url_in(place: str) -> str | None:
    """The store that a status's `store` or `report` lies in."""
    match = WHOLE_PLACE.fullmatch(place.rstrip("/")) or PART_OF_A_PLACE.fullmatch(place)
    return match[1] if match else None


def name_of(key: str) -> str:
    return key.rpartition("/")[2]


def records_in(folder: str, keys: Iterable[str]) -> list[str]:
    """Those of the keys that are records directly in this folder."""
    start = len(folder) + 1
    return [key for key in keys if key.startswith(f"{folder}/") and RECORD_NAME.fullmatch(key, start)]


def numbered(prefix: str, number: int) -> str:
    return f"{prefix}{number:06}.json"


def number_of(key: str) -> int | None:
    match = NUMBERED_NAME.fullmatch(name_of(key))
    return int(match[2]) if match else None


def numbered_in(prefix: str, keys: Iterable[str]) -> list[tuple[int, str]]:
    """The keys that `numbered` makes with this prefix, each with its number, the highest last."""
    candidates = ((number_of(key), key) for key in keys if key.startswith(prefix))
    return sorted((number, key) for number, key in candidates if number is not None and key == numbered(prefix, number))


def skill_segment(name: str) -> str:
    return quote(name)[:64]


def archive_key(digest: str) -> str:
    return f"{ARCHIVES}/{digest}.tar"


def damaged_copy(key: str) -> str:
    return f"{DAMAGED}/{key}.{uuid.uuid4().hex[:8]}"


def index_folder(tenant: str, skill_name: str) -> str:
    return f"{INDEX}/{tenant}/{skill_segment(skill_name)}"


def partial_index_folder(skill_name: str) -> str:
    return f"{PARTIAL_INDEX}/{skill_segment(skill_name)}"


def index_key(tenant: str, skill_name: str, started_at: datetime, run_id: str, is_partial: bool = False) -> str:
    folder = partial_index_folder(skill_name) if is_partial else index_folder(tenant, skill_name)
    return f"{folder}/{started_at:%Y%m%dT%H%M%S%f}-{run_id}.json"


def trial_folder(tenant: str, skill: PinnedSkill) -> str:
    return f"{TRIALS}/{tenant}/{skill_segment(skill.name)}/{skill.digest}"


def classes_folder(tenant: str, skill_name: str) -> str:
    return f"{CLASSES}/{tenant}/{skill_segment(skill_name)}"


def routings_folder(tenant: str, series: str) -> str:
    return f"{ROUTINGS}/{tenant}/{series}"


def improvements_folder(tenant: str, skill_name: str) -> str:
    return f"{IMPROVEMENTS}/{tenant}/{skill_segment(skill_name)}"


def proposal_key(tenant: str, skill_name: str, name: str) -> str:
    return f"{improvements_folder(tenant, skill_name)}/proposals/{name}.json"


def study_key(home: str) -> str:
    """A resource pins what it has read here, so that a restart goes on with the same files."""
    return f"{home}/study.json"


def tenant_of(folder: str) -> str:
    top, second = folder.split("/")[:2]
    return LOCAL_TENANT if top == LOCAL else second


def local_account(name: str) -> str:
    return f"{LOCAL}/spend/{name}"


def imported_ratings_key(name: str) -> str:
    return f"{LOCAL}/imported/{name}.json"


def namespace_account(namespace: str) -> str:
    return f"{NAMESPACE_SPEND}/{namespace}"


# A run's home holds its plan and its results. On a laptop, that is the folder of its trials.


def resource_homes(namespace: str, name: str) -> tuple[str, str]:
    """The folders of all the evaluations that have had this name: in today's format, and in format 1."""
    return f"{RESOURCES}/{namespace}/{name}", f"{EVALUATIONS_V1}/{namespace}/{name}"


def split_resource_home(place: str) -> tuple[str, str, str]:
    """The namespace, name and uid of an evaluation, from its home or the address of its home."""
    namespace, name, uid = place.split("/")[-3:]
    return namespace, name, uid


def member_id(sweep_uid: str, run: int | str) -> str:
    """Stands for the uid of a sweep's evaluation, so one that the sweep makes again goes on where the last stopped."""
    return f"{sweep_uid}-{run}"


def sweep_home(namespace: str, name: str, uid: str, run: int) -> str:
    return f"{SWEEPS}/{namespace}/{name}/{uid}/{run}"


def split_sweep_home(home: str) -> tuple[str, str]:
    """The sweep's namespace, and the id that its run's evaluations have in place of a uid."""
    _, namespace, _, uid, run = home.split("/")
    return namespace, member_id(uid, run)


def sweep_plan_key(home: str) -> str:
    return f"{home}/roster.json"


def report_series(namespace: str, series: str) -> str:
    return f"{REPORTS}/{namespace}/{series}"


def shards_folder(series: str) -> str:
    return f"{series}/shards"


def shard_key(series: str, index: int, name: str) -> str:
    return f"{shards_folder(series)}/{index}/{name}.json"


def newest_of_each_shard(series: str, keys: Iterable[str]) -> dict[int, str]:
    form = re.compile(rf"{re.escape(shards_folder(series))}/(\d+)/{RECORD_NAME.pattern}")
    return {int(match[1]): key for key in sorted(keys) if (match := form.fullmatch(key))}


def report_key(folder: str, suffix: str) -> str:
    return f"{folder}/report.{suffix}"


def plan_key(home: str, name: str = "pinned") -> str:
    return f"{home}/plans/{name}.json"


def repinned_prefix(home: str) -> str:
    """A resource's plan is pinned again, under the judge's version, when an upgrade changes how trials are graded."""
    return f"{plans_folder(home)}/pinned."


def home_of(plan_key: str) -> str:
    return plan_key.rpartition("/plans/")[0]


def findings_key(home: str, name: str) -> str:
    return f"{home}/checks/{name}.json"


def plans_folder(home: str) -> str:
    return f"{home}/plans"


def states_folder(home: str) -> str:
    return f"{home}/results"


def state_prefix(home: str, plan_digest: str) -> str:
    return f"{states_folder(home)}/{plan_digest}."


def retests_prefix(home: str) -> str:
    return f"{states_folder(home)}/retests."


def account_of(home: str) -> str:
    return f"{home}/spend"


def payer_of(account: str | None) -> str | None:
    """What a record says of who paid for it. Only resources are told apart: they share trials, but not bills."""
    return account if account and account.startswith(f"{RESOURCES}/") else None


def log_subject(key: str, account: str | None) -> dict[str, str]:
    """The trial that a record is of, and on a cluster the evaluation whose account pays for it."""
    subject = {"trial": name_of(key).partition(".")[0]}
    top, *steps = (account or "").split("/")
    return subject | ({"evaluation": "/".join(steps[:2])} if top in (RESOURCES, EVALUATIONS_V1) else {})


@dataclass(frozen=True)
class TrialFolder:
    """The keys of the trials of one version of a skill."""

    folder: str
    executed_in: str  # It differs only for a regrade of format 1.

    @classmethod
    def at(cls, folder: str) -> "TrialFolder":
        return cls(folder, folder)

    @property
    def is_format_1(self) -> bool:
        return not self.executed_in.startswith(f"{TRIALS}/")

    def execution(self, trial: Trial) -> str:
        return f"{self.executed_in}/executions/{trial.id}.json"

    def grade(self, trial: Trial) -> str:
        return f"{self.folder}/grades/{trial.id}.{trial.cell.grader}.json"

    def reward(self, trial: Trial) -> str:
        """The key of the run of the skill's own grader."""
        return f"{self.folder}/rewards/{trial.id}.{trial.cell.reward}.json"

    def rating(self, trial: Trial, rater: str) -> str:
        return f"{self.folder}/ratings/{trial.id}.{keys_v1.rating_key(rater, trial.cell.case)}.json"

    def new_failed_try(self, trial: Trial) -> str:
        return f"{self.folder}/faults/{trial.id}.{uuid.uuid4().hex[:12]}.json"

    def new_probe_cost(self, trial: Trial) -> str:
        return f"{self.folder}/probes/{trial.id}.{uuid.uuid4().hex[:12]}.json"

    def loss_prefix(self, trial: Trial, was_executed: bool) -> str:
        """A trial that was lost in grading is lost only to that grader."""
        return f"{self.folder}/losses/{trial.id}.{trial.cell.grader if was_executed else AGENT_STAGE}."

    def like(self, key: str, trial: Trial) -> str:
        """The key here that a rating or a failed try of another folder gets, as one of this trial."""
        kind, name = key.split("/")[-2:]
        return f"{self.folder}/{kind}/{trial.id}.{name.partition('.')[2]}"

    @property
    def batches(self) -> str:
        return f"{self.folder}/packs"

    @property
    def sample_prefix(self) -> str:
        return f"{self.folder}/samples/"

    def adoption(self, name: str) -> str:
        return f"{self.folder}/adopted/{name}.json"


def records_folder(folder: str, kind: TrialRecord) -> str:
    return f"{folder}/{kind}"


def by_trial(folder: str, kind: TrialRecord, keys: Iterable[str]) -> dict[str, list[str]]:
    """The keys of one kind of record in a folder, by the id of their trial."""
    prefix, found = f"{folder}/{kind}/", defaultdict(list)
    for key in keys:
        if key.startswith(prefix) and (match := TRIAL_RECORD_NAME.fullmatch(key, len(prefix))):
            found[match[1]].append(key)
    return dict(found)


def split_trial_id(trial_id: str) -> tuple[str, int, str]:
    """The key of the trial's arm, its attempt, and the arm's name."""
    arm_key, attempt, arm = trial_id.split("-")
    return arm_key, int(attempt), arm
