"""The `command:SHELL` agent: prompt on standard input, answer on standard output."""

import json
from pathlib import Path

from skilltrial_runner import shell
from skilltrial_runner.conversation import history, user_messages
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.trial import TrialContext, exit_failure

MAX_ANSWER_BYTES = 2**20
CONVERSATION = Path("/tmp/.skilltrial-conversation.json")  # A dot file there is not taken for output.


def run_script(trial: TrialContext, gateway: GatewayConnection, stdin: str) -> shell.Finished:
    environment = {"SKILLTRIAL_SKILLS": str(Path.cwd() / trial.job["skillsFolder"])}
    if servers := trial.job["mcpServers"]:
        environment["SKILLTRIAL_MCP_SERVERS"] = json.dumps(servers)
    if trial.is_conversation:
        CONVERSATION.write_text(json.dumps(history(trial)[:-1]))
        environment["SKILLTRIAL_CONVERSATION"] = str(CONVERSATION)
    if model := trial.job["model"]:
        for client, url in (("OPENAI", f"{gateway.url}/v1"), ("ANTHROPIC", gateway.url)):
            environment |= {f"{client}_BASE_URL": url, f"{client}_API_KEY": gateway.token, f"{client}_MODEL": model}
    finished = shell.run(trial.script, stdin, environment, trial.deadline, MAX_ANSWER_BYTES)
    trial.say(finished.stdout)
    if finished.code is None:
        raise trial.out_of_time()
    return finished


def run(trial: TrialContext, gateway: GatewayConnection) -> None:
    for message in user_messages(trial, gateway):
        if (finished := run_script(trial, gateway, message)).code:
            raise exit_failure(finished)
