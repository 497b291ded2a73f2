"""The ledger's records. A page has one writer, which replaces it until it begins the next."""

import contextlib
import re
from datetime import date
from typing import Literal, NamedTuple
from urllib.parse import unquote

from pydantic import AwareDatetime
from pydantic_core import to_json

from skilltrial.model.records import Usage
from skilltrial.store import layout
from skilltrial.util.schema import Record, Schema

Role = Literal["agent", "judge", "user", "classing", "probe", "proposer"]
Figures = dict[str, float]  # These are amounts to add, by the names of Amounts' fields.
ROUNDING_USD = 1e-9
SECONDS_IN_AN_HOUR = 3600
FIRST_RELEASE = "first-release"  # This stands for the writer of what was spent before there was a ledger.
# This stands for the writer of a page that says how much a day's earlier pages held, after the store has lost some.
RECALLED = "recalled"
RECALLED_DIGITS = 6
PAGES_IN_A_FOLDER = 32  # So whoever follows a busy writer never lists more than these.
PAGE_KEY = re.compile(rf"{layout.LEDGER}/([^/]+)/([0-9-]{{10}})/([0-9a-z-]+)\.[0-9]+/([0-9]{{6,}})\.json")


class Purpose(NamedTuple):
    """What a charge was for."""

    skill: str | None
    model: str | None
    role: Role | None


UNITEMISED = Purpose(None, None, None)


class Amounts(Schema):
    calls: int = 0
    unpriced_calls: int = 0  # Their tokens are known, but their model has no price.
    unmetered_calls: int = 0  # They ended without stating their usage.
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    spent_usd: float = 0.0
    unknown_usd: float = 0.0  # The provider may have billed anything up to this much more.
    pod_seconds: float = 0.0
    gpu_seconds: float = 0.0


class Charge(Amounts):
    skill: str | None = None
    model: str | None = None
    role: Role | None = None


class Charged(Schema):
    spent_usd: float = 0.0
    unknown_usd: float = 0.0

    @property
    def usd(self) -> float:
        """What is unknown counts too, because a cap must hold whatever was billed."""
        return self.spent_usd + self.unknown_usd

    @property
    def figures(self) -> Figures:
        return {"spent_usd": self.spent_usd, "unknown_usd": self.unknown_usd}


class Claim(Schema):
    """What a writer may spend from an account before it writes again."""

    usd: float
    waiting_since: AwareDatetime | None = None  # A call has waited since then for money that others have reserved.


class PageHead(Record, extra="ignore"):
    """All that the caps need of a page."""

    opened_at: AwareDatetime
    renewed_at: AwareDatetime
    is_closed: bool = False  # Its writer has ended.
    accounts: dict[str, Charged] = {}  # One call is charged to each of its nested accounts.
    claims: dict[str, Claim] = {}  # Only those of a writer's newest page count.
    # A recalled page covers those opened no later than itself, and of these, by their keys, only so much.
    growing_usd: dict[str, float] = {}

    @property
    def claimed_usd(self) -> float:
        """Money is claimed in each of a call's accounts, so only the outermost are added up."""
        return sum(claim.usd for account, claim in self.claims.items() if is_outermost(account))


class Page(PageHead):
    charges: list[Charge] = []

    def as_stored(self) -> bytes:
        defaults_left_out = self.model_dump(mode="json", exclude_defaults=True)
        return to_json({"format": self.format} | defaults_left_out)


class PageId(NamedTuple):
    tenant: str
    day: date
    writer: str
    number: int

    @property
    def folder(self) -> str:
        return f"{layout.LEDGER}/{self.tenant}/{self.day}/{self.writer}.{self.number // PAGES_IN_A_FOLDER}"

    @property
    def key(self) -> str:
        return layout.numbered(f"{self.folder}/", self.number)

    def successor(self, today: date, is_closed: bool) -> "PageId":
        """Readers no longer list the folder of a closed page, so whatever follows one begins another."""
        step = PAGES_IN_A_FOLDER - self.number % PAGES_IN_A_FOLDER if is_closed else 1
        return self._replace(day=max(self.day, today), number=self.number + step)

    @classmethod
    def of(cls, key: str) -> "PageId | None":
        """None for a stray file."""
        if (match := PAGE_KEY.fullmatch(key)) and (day := day_named(match[2])):
            return cls(match[1], day, match[3], int(match[4]))
        return None


def day_named(name: str) -> date | None:
    with contextlib.suppress(ValueError):
        return date.fromisoformat(name)
    return None


def is_outermost(account: str) -> bool:
    """Whether it is a namespace's or a command's, and not a resource's."""
    return account.partition("/")[0] not in (layout.RESOURCES, layout.SWEEPS, layout.EVALUATIONS_V1)


def tenant_of_account(account: str) -> str:
    return layout.tenant_of(account) if "/" in account else layout.LOCAL_TENANT


def purpose_of(key: str, model: str | None) -> Purpose:
    """What a token or a sandbox with this key is for. A skill's own grader counts as a judge."""
    record, _, use = key.partition("#")
    steps = record.split("/")
    role: Role
    if steps[0] == layout.CLASSES:
        role = "classing"
    elif steps[0] == layout.IMPROVEMENTS:
        role = "proposer"
    elif steps[-2:-1] in (["grades"], ["rewards"]):
        role = "judge"
    else:
        role = "probe" if use.startswith("probe") else "user" if use == "user" else "agent"
    # Each kind of folder has the skill's name as its third step, or in format 1 the evaluation's.
    return Purpose(unquote(steps[2]) if len(steps) > 3 else None, model, role)


def figures_of(usage: Usage, unknown_usd: float = 0.0) -> Figures:
    return {
        "calls": usage.calls,
        "unpriced_calls": usage.calls - usage.unmetered_calls if usage.cost_usd is None else 0,
        "unmetered_calls": usage.unmetered_calls,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "spent_usd": usage.cost_usd or 0.0,
        "unknown_usd": unknown_usd,
    }


def add_figures(total: Figures, figures: Figures) -> None:
    for name, amount in figures.items():
        total[name] = total.get(name, 0) + amount


def charges_of(sums: dict[Purpose, Figures]) -> list[Charge]:
    return [Charge.model_validate(purpose._asdict() | figures) for purpose, figures in sums.items()]
