"""`doctor` finds no fault with a provider on which runs work."""

from harness.clis import MAIN_CLIS
from harness.providers import serving_providers

# Each of these wants its reasoning back in the second turn, in a form of its own.
MODELS = ["anthropic/claude-sonnet-5-5", "azure/gpt-6-luna", "openrouter/google/gemini-3.8-flash"]


def test_the_second_turn_passes_strict_stand_ins_in_every_protocol(laptop, tmp_path):
    arguments = [*(f"--agent={agent}" for agent in ("builtin", *MAIN_CLIS)), *(f"--model={m}" for m in MODELS)]
    with serving_providers(tmp_path) as providers:
        checks = laptop.command("doctor", "--json", *arguments, **providers.environment).json["checks"]
    assert [check["status"] for check in checks if check["name"] == "model"] == ["ok"] * 12, providers.refusals
