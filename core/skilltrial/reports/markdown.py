"""Reports in Markdown. What users and agents wrote stays text."""

import re
from collections.abc import Iterable, Sequence

from skilltrial.reports.sweep import SweepReport
from skilltrial.scoring.ranking import Ranked
from skilltrial.scoring.results import total_cost

ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#!$@]|(?<=\w):(?=//)|(?<=www)\.")


def plain(text: object) -> str:
    return ACTIVE.sub(r"\\\g<0>", " ".join(str(text).split()))


def table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *([plain(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def sweep_markdown(report: SweepReport) -> str:
    skills, first = report.skills, report.shards[0]
    dollars = total_cost(shard.cost_usd for shard in report.shards)
    source = first.origin + (f" at {first.commit}" if first.commit else "")
    cost = "an unknown amount" if dollars is None else f"{dollars:,.2f} USD"
    parts = ["# Skill ranking", plain(f"{len(skills)} skills from {source}. Measuring them cost {cost}.")]
    parts += [f"> Note: {plain(caveat)}." for caveat in report.caveats]
    for agent in dict.fromkeys((entry.agent, entry.model) for entry in report.ranking):
        rows = (_row(entry) for entry in report.ranking if (entry.agent, entry.model) == agent)
        headings = ["Rank", "Skill", "Shrunken lift", "Lift (95% interval)", "Verdict", "Confirmed", "Pairs"]
        parts += [f"## {plain(' on '.join(filter(None, agent)))}", table(headings, rows)]
    parts.append("Lift is in points out of 100. Confirmed: it helps with false discoveries held to 5% over all skills.")
    if unfinished := [(skill.path, skill.phase, skill.message or "") for skill in skills if skill.phase != "Complete"]:
        parts += ["## Not finished", table(["Skill", "Phase", "Cause"], unfinished)]
    return "\n\n".join(parts) + "\n"


def _row(entry: Ranked) -> list[object]:
    shrunk, confirmed = f"{100 * entry.shrunk_lift:+z.1f}", "yes" if entry.confirmed else ""
    return [entry.rank, entry.skill, shrunk, entry.lift, entry.verdict, confirmed, entry.pairs]
