"""The examples that users copy."""

import json

import lupa
import pytest
import yaml

from harness.tools import REPOSITORY

EXAMPLES = REPOSITORY / "examples/ci"


@pytest.mark.parametrize(
    ("status", "health"),
    [
        (None, "Progressing"),
        ({"observedGeneration": 1, "phase": "Complete"}, "Progressing"),
        ({"observedGeneration": 2, "phase": "Running"}, "Progressing"),
        ({"observedGeneration": 2, "phase": "Complete"}, "Healthy"),
        ({"observedGeneration": 2, "phase": "Capped"}, "Degraded"),
        (
            {"observedGeneration": 2, "phase": "Complete", "conditions": [{"type": "GatePassed", "status": "False"}]},
            "Degraded",
        ),
        *(
            ({"observedGeneration": 2, "phase": "Complete", "skills": {"failed": 1}, "conditions": conditions}, health)
            for conditions, health in (
                ([{"type": "Degraded", "status": "True"}], "Degraded"),
                ([{"type": "Degraded", "status": "False"}], "Healthy"),
                ([{"type": "Complete", "status": "True"}], "Degraded"),
            )
        ),
    ],
    ids=json.dumps,
)
def test_argo_cd_is_told_the_health(status, health):
    for script in yaml.safe_load((EXAMPLES / "argocd-health.yaml").read_bytes())["data"].values():
        lua = lupa.LuaRuntime()
        lua.globals().obj = lua.table_from({"metadata": {"generation": 2}, "status": status}, recursive=True)
        assert lua.execute(script).status == health
