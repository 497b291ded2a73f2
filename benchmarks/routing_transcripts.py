"""Replays real Claude Code streams, such as SkillLearnBench's: routing_transcripts.py FOLDER.

The truth is Claude Code's own word, "Launching skill: NAME", which neither of our two readers looks at.
"""

import asyncio
import json
import re
import statistics
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from skilltrial.grading.actions import skill_loaded
from skilltrial.model.records import NO_USAGE, AgentOutput
from skilltrial.model.studies import DEFAULT_CALLS_TO_CHOOSE
from skilltrial.ports import Job, SkillEntry
from skilltrial_gateway.choices import ChoiceWatcher
from skilltrial_gateway.protocols import MESSAGES
from skilltrial_gateway.upstream import ModelResponse
from skilltrial_runner.agents import claude_code
from skilltrial_runner.trial import TrialContext

# Anthropic's prices for each kind of token, as multiples of that of input.
PRICES = {"input_tokens": 1, "cache_creation_input_tokens": 1.25, "cache_read_input_tokens": 0.1, "output_tokens": 5}


class Transcript:
    def __init__(self, path):
        self.events = [json.loads(line) for line in path.read_text().split("\n") if line.startswith("{")]
        self.installed = sorted(next(event for event in self.events if event.get("subtype") == "init")["skills"])
        self.replies, launched = {}, {}
        for event in (event for event in self.events if event["type"] in ("assistant", "user")):
            message = event["message"]
            if event["type"] == "assistant":
                self.replies.setdefault(message["id"], message | {"content": []})["content"] += message["content"]
            for block in message["content"] if event["type"] == "user" else ():
                if found := re.match(r"Launching skill: (\S+)", str(block.get("content"))):
                    launched[block["tool_use_id"]] = found[1]
        by_reply = ([launched[b["id"]] for b in r["content"] if b.get("id") in launched] for r in self.replies.values())
        self.loaded, self.first = set(launched.values()), next(filter(None, by_reply), [])

    def job(self, calls=None):
        skills = [SkillEntry(name=name, description="", digest="", folder=name) for name in self.installed]
        return Job(agent="claude-code", timeout_seconds=1, workdir="/", skills=skills, calls_to_choose=calls)

    def as_run_reads_it(self):
        trial = TrialContext(self.job().model_dump(), lambda: 0)
        for event in (event for event in self.events if event["type"] in ("assistant", "user")):
            for block in event["message"]["content"]:
                claude_code._take_block(trial, block, from_agent=event["type"] == "assistant")
        report = AgentOutput.model_validate_json(trial.report([]))
        return {name for name in self.installed if skill_loaded(report, "claude-code", name)}

    async def as_route_reads_it(self, calls):
        """The skills, and the number of calls after which the trial ended."""
        reports = []

        async def keep(report):
            reports.append(report)

        watcher = ChoiceWatcher(SimpleNamespace(metered=NO_USAGE, started_at=time.monotonic()), self.job(calls), keep)
        for number, reply in enumerate(self.replies.values(), 1):

            async def send(_forward, reply=reply):
                return ModelResponse(200, json.dumps(reply).encode())

            await watcher.watch(MESSAGES, {"tools": [{}]}, None, send)
            if reports:
                return watcher.choice(reports[0]).skills, number
        return [], len(self.replies)

    def cost(self, calls=None):
        """A stream states a reply's usage as it begins, so the output is estimated from the reply's length."""
        replies = list(self.replies.values())[:calls]
        usages = (reply["usage"] | {"output_tokens": len(json.dumps(reply["content"])) / 4} for reply in replies)
        return sum(usage.get(kind, 0) * price for usage in usages for kind, price in PRICES.items())


async def main(folder):
    transcripts = [Transcript(path) for path in sorted(folder.rglob("claude-code.txt"))]
    print(
        len(transcripts),
        "transcripts, with a median of",
        statistics.median(len(t.replies) for t in transcripts),
        "calls",
    )
    print("run reads all loaded skills rightly in", sum(t.as_run_reads_it() == t.loaded for t in transcripts))
    for calls in (100, DEFAULT_CALLS_TO_CHOOSE, 3):
        read = [(t, *await t.as_route_reads_it(calls)) for t in transcripts]
        right = sum(skills == t.first for t, skills, _ in read)
        share = sum(t.cost(ended) for t, _, ended in read) / sum(t.cost() for t in transcripts)
        print(f"route --calls {calls} reads the first choice rightly in {right}, for {share:.3f} of the cost")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
