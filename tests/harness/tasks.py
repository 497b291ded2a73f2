"""Tasks that stand alone and bring their skills, as those of SkillsBench do."""

from harness.skills import manifest
from skilltrial_local.sandboxes.containers.recipes import DEFAULT_IMAGE

DOCKERFILE = f"""\
FROM {DEFAULT_IMAGE}
WORKDIR /root
COPY given.txt /srv/given.txt
COPY skills /root/.claude/skills
COPY skills/ /opt/skills/
"""
SOLUTION = "#!/bin/sh\nsh /opt/skills/harbour/scripts/code.sh > /etc/code.txt\n"


def reward_if(condition):
    return f"#!/bin/bash\nif {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"


def task_files(prompt="Write the harbour code to /etc/code.txt.", **replaced):
    """`replaced` may hold `dockerfile`, `solution`, `test` and `settings`."""
    return {
        "task.toml": replaced.get("settings", 'version = "1.0"\n[agent]\ntimeout_sec = 600.0\n'),
        "instruction.md": prompt,
        "environment/Dockerfile": replaced.get("dockerfile", DOCKERFILE),
        "environment/given.txt": "given",
        "environment/skills/harbour/SKILL.md": manifest("harbour"),
        "environment/skills/harbour/scripts/code.sh": "echo 4711 # the code of the harbour\n",
        "environment/skills/tides/SKILL.md": "---\nname: tides\ndescription: Gives the tides.\n---\nHigh at noon.\n",
        "solution/solve.sh": replaced.get("solution", SOLUTION),
        "tests/test.sh": replaced.get("test", reward_if('[ "$(cat /etc/code.txt)" = 4711 ]')),
    }
