"""Gives a plan's checks the classes that a model has found for them before."""

from skilltrial.evaluation.planning import with_cases
from skilltrial.grading import class_prompt
from skilltrial.model import keys
from skilltrial.model.cases import Case, Check
from skilltrial.model.classes import CheckClass, Classification, ClassificationCost, as_class
from skilltrial.model.design import Design
from skilltrial.model.plan import Plan
from skilltrial.model.records import NO_USAGE
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.records import read_records
from skilltrial.suite.usage import with_checks

TINY_JUDGE = "embedded"


def class_key(check: Check) -> str:
    """The skill's text is not in it, and nor is the judge, so two versions or two judges get the same split."""
    return keys.key_of({"text": check.text, "files": check.skill_files, "version": class_prompt.VERSION})


def unclassified(cases: list[Case]) -> dict[str, Check]:
    """The checks that await a class, by their keys."""
    return {class_key(check): check for case in cases for check in case.checks if check.awaits_class}


def has_stand_in_judge(design: Design) -> bool:
    return design.synthetic or next(iter(design.judges), None) == TINY_JUDGE


def classes_folder(plan: Plan) -> str:
    assert plan.folder
    return layout.classes_folder(layout.tenant_of(plan.folder), plan.skill.name)


async def read_classifications(store: Store, folder: str, with_stand_ins: bool) -> list[Classification]:
    """The oldest comes first."""
    series = layout.numbered_in(f"{folder}/", await store.keys(folder))
    records = await read_records(store, [key for _, key in series], Classification)
    return [record for record in records.values() if with_stand_ins or not record.is_stand_in]


def classified_cases(cases: list[Case], records: list[Classification]) -> list[Case]:
    """The first answer stands, so commands that asked at the same time agree."""
    classes: dict[str, CheckClass] = {
        key: found for record in reversed(records) for key, found in record.classes.items() if found
    }

    def classified(check: Check) -> Check:
        found = classes.get(class_key(check)) if check.awaits_class else None
        return as_class(check, found) if found else check

    return [
        with_checks(case, checks) if (checks := list(map(classified, case.checks))) != case.checks else case
        for case in cases
    ]


async def with_stored_classes(store: Store, plan: Plan) -> Plan:
    """It writes nothing, and leaves the checks that no model has been asked about as they are."""
    wanted = unclassified(plan.cases)
    if not wanted:
        return plan
    records = await read_classifications(store, classes_folder(plan), has_stand_in_judge(plan.design))
    records = [record for record in records if not wanted.keys().isdisjoint(record.classes)]
    if not records:
        return plan
    costs = [_cost_in_partial_run(record, wanted) if plan.partial else record.cost for record in records]
    return with_cases(plan.with_changes(classification_costs=costs), classified_cases(plan.cases, records))


def _cost_in_partial_run(record: Classification, wanted: dict[str, Check]) -> ClassificationCost:
    """A call about other cases too could use up the run's cap. It still shows that the judge needs no probe."""
    return record.cost if record.classes.keys() <= wanted.keys() else record.cost.with_changes(usage=NO_USAGE)
