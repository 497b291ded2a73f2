"""A changed copy of a plan keeps its cells and its digest only where they still hold."""

from skilltrial.model.plan import NOT_IN_CELLS, NOT_IN_DIGEST, Plan


class Watched:
    """Stands for a plan, and notes each field that is read of it."""

    def __init__(self, plan):
        self.plan, self.read = plan, set()

    def __getattr__(self, name):
        if name in Plan.model_fields:
            self.read.add(name)
            return getattr(self.plan, name)
        member = vars(Plan)[name]
        return member.func(self) if hasattr(member, "func") else member.__get__(self)


def test_what_a_copy_keeps_reads_no_field_that_may_have_changed():
    agents = [{"name": "chat", "model": "m"}]
    design = {"agents": agents, "models": {"m": "m@1"}, "judges": {}, "attempts": 1, "limits": {}, "sandbox": "local"}
    case = {"id": "a", "prompt": "Q", "checks": [{"text": "A", "kind": "contains_phrase", "value": "A"}]}
    plan = Plan(
        skill={"name": "demo", "description": "D", "digest": "0"},
        design=design,
        environment={},
        cases=[case],
        pass_threshold=0.5,
        attempts=1,
        origin="demo",
        made_at="2027-01-01T00:00:00Z",
        problems=[],
    )
    for key_version in (1, 2):
        watched = Watched(plan.with_changes(key_version=key_version))
        assert len(watched.cells) == 1
        assert watched.read & NOT_IN_CELLS == set()
        assert watched.digest == watched.plan.digest
        assert watched.read & NOT_IN_DIGEST == set()
        assert watched.plan.with_changes(commit="abc").cells is watched.plan.cells
        assert watched.plan.with_changes(attempts=2).digest != watched.digest
