"""Finds the two results that a user asks to compare."""

from skilltrial.errors import Blocked, InputError
from skilltrial.evaluation import history
from skilltrial.evaluation.comparison import Compared, compare_runs
from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.partial_runs import PartialEntry
from skilltrial.evaluation.results import RunResults
from skilltrial.evaluation.selection import Selector
from skilltrial.store.index import RunEntry
from skilltrial_local.histories import every_run, runs_named
from skilltrial_local.options import ReadOptions
from skilltrial_local.run_refs import NO_SUCH_RUN, is_folder_of_skills, open_finder, select

CHOICES_SHOWN = 4


async def compare(options: ReadOptions) -> Compared:
    if not options.runs or any(len(named) > 2 for named in (options.runs, options.agents, options.models)):
        raise InputError("give RUN, --agent and --model once for both sides, or twice: once for each")
    if all(len(named) < 2 for named in (options.runs, options.agents, options.models)):
        return compare_runs(*await _last_two_versions(options))
    return compare_runs(await _side(options, slice(1)), await _side(options, slice(-1, None)))


async def _last_two_versions(options: ReadOptions) -> tuple[RunResults, RunResults]:
    """The newest version that the name has, and the one that was measured in full before it."""
    finder, (name,) = await open_finder(options), options.runs
    selector = Selector(finder.store, options.agents, options.models)
    named = [entry for entry in await runs_named(finder, name, options) if selector.agents_of([entry])]
    newest = [_of_newest_version(own) for own in history.by_skill(named)]
    second = _only(name, [run for own in newest for run in await _newest_of_each(selector, own[:1])])
    last, (agent,) = newest[0][0], second.agents
    earlier = [
        entry
        for entry in await every_run(finder)
        if (entry.tenant, entry.skill, entry.datasets) == (last.tenant, last.skill, last.datasets)
        and history.is_at(entry, last.place, last.origin)
        and entry.skill_digest != last.skill_digest
        and entry.started_at < last.started_at
    ]
    if (first := await selector.newest(_full_first(earlier), agent)) is None:
        raise Blocked(f"{name}: no earlier version has been run with {agent_label(agent)}; name two runs to compare")
    return first, second


def _of_newest_version(entries: list[RunEntry]) -> list[RunEntry]:
    newest = entries[0]
    return _full_first([e for e in entries if (e.skill_digest, e.datasets) == (newest.skill_digest, newest.datasets)])


def _full_first(entries: list[RunEntry]) -> list[RunEntry]:
    return sorted(entries, key=lambda entry: isinstance(entry, PartialEntry))


async def _side(both: ReadOptions, place: slice) -> RunResults:
    options = both.model_copy(update={name: getattr(both, name)[place] for name in ("runs", "agents", "models")})
    finder, (name,) = await open_finder(options), options.runs
    if is_folder_of_skills(finder, name):  # Here it names the skill as it is now, so that two folders can differ.
        runs = [run.of_agents([agent]) for run in (await select(finder, options)).runs for agent in run.agents]
        return _only(name, runs)
    selector = Selector(finder.store, options.agents, options.models)
    histories = history.by_skill(await runs_named(finder, name, options))
    return _only(name, [run for own in histories for run in await _newest_of_each(selector, _full_first(own))])


async def _newest_of_each(selector: Selector, entries: list[RunEntry]) -> list[RunResults]:
    return [run for agent in selector.agents_of(entries) if (run := await selector.newest(entries, agent))]


def _only(name: str, runs: list[RunResults]) -> RunResults:
    """Each run is of one agent. A wider result comes after the newest of its skill and agent, and is passed over."""
    choices: dict[object, RunResults] = {}
    for run in runs:
        choices.setdefault((run.ref.trials.folder, run.agents[0]), run)
    if not choices:
        raise InputError(NO_SUCH_RUN)
    if len(choices) > 1:
        names = [f"{run.ref.plan.skill.name} with {agent_label(run.agents[0])}" for run in choices.values()]
        listed = "; ".join(names[:CHOICES_SHOWN])
        remedy = (
            "name one skill"
            if len({run.ref.plan.skill.name for run in runs}) > 1
            else "choose one with --agent and --model"
        )
        raise InputError(f"{name}: has {len(names)} such results ({listed}); {remedy}")
    return next(iter(choices.values()))
