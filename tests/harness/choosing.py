"""A stand-in that chooses among the skills that its request lists, and catalogs for it to choose from."""

import html
import re

from harness import scripted_model
from harness.scripted_model import PROBE, SHELL_TOOLS, SKILL_TOOLS, strings_in, tool_names
from harness.skills import KNOWS_FACT, skill_files

LISTS = re.compile(
    r"^(?:Skills:|The following skills are available[^\n]*\n|### Available skills)\n(.*?)\n[\n<](?=[A-Z/]|\Z)",
    re.M | re.S,
)
ENTRY = re.compile(r"^- ([\w.-]+)(?:: ?(.*?))?(?=\n- [\w.-]+(?::|$)|\Z)", re.MULTILINE | re.DOTALL)
XML_ENTRY = re.compile(r"<name>([\w.-]+)</name>\s*<description>(.*?)</description>", re.DOTALL)
TOPICS = {
    "harbour": "tides moorings berths",
    "invoices": "invoice taxes billing",
    "gardens": "roses compost pruning",
    "trains": "timetable platform tickets",
}


def listed_skills(context):
    """What the request says of each skill, which is all that a model knows of it."""
    entries = [entry for listing in LISTS.findall(f"{context}\n\n") for entry in ENTRY.findall(listing)]
    found = entries or XML_ENTRY.findall(context)
    return {name: html.unescape(re.sub(r"\(file: \S+\)", "", text)).strip() for name, text in found}


def prompt_of(history):
    parts = (item["content"] for item in history if item.get("role") == "user")
    texts = (text for own in parts for text in ([own] if isinstance(own, str) else (p.get("text") for p in own)))
    return next(text for text in texts if text and not re.match("<(system-reminder|environment_context)>", text))


def by_shared_words(prompt, skills):
    """The skill that shares most long words with the prompt, if any shares one."""
    words = set(re.findall(r"[a-z]{5,}", prompt.lower()))
    shared = {name: len(words & set(re.findall(r"[a-z]+", f"{name} {text}".lower()))) for name, text in skills.items()}
    return max((name for name in shared if shared[name]), key=shared.get, default=None)


class Chooser:
    """It takes the place of `ScriptedModel.act`. [[delay: N]] in a prompt has it look around N times first."""

    def __init__(self, choose=by_shared_words, work_calls=0):
        self._choose, self._work_calls = choose, work_calls

    def __call__(self, body):
        tools, history = list(tool_names(body)), body.get("messages") or body["input"]
        context = "\n".join(strings_in([body.get("system"), history]))
        if not SHELL_TOOLS.keys() & tools or PROBE in context:
            return scripted_model.act(body)
        taken, prompt = len(set(re.findall(r"\bscripted_call_\d+", context))), prompt_of(history)
        for call in self._calls(tools, prompt, context)[taken:]:
            return None, (*call, f"scripted_call_{taken}")
        return "\n".join(re.findall(r"\bFACT [^\n\\\"]*", context)) or "I do not know.", None

    def _calls(self, tools, prompt, context):
        shell = next(name for name in SHELL_TOOLS if name in tools)

        def running(command):
            return shell, {SHELL_TOOLS[shell]: command, "description": "As directed"}

        delay = int((re.search(r"\[\[delay: (\d+)\]\]", prompt) or "00")[1])
        calls = [running(f"echo looking {number}") for number in range(delay)]
        if name := self._choose(prompt, listed_skills(context)):
            loader = next((tool for tool in SKILL_TOOLS if tool in tools), None)
            calls += [
                (loader, {SKILL_TOOLS[loader]: name}) if loader else running(f"cat .agents/skills/{name}/SKILL.md")
            ]
        return calls + [running(f"echo working {number}") for number in range(self._work_calls)]


def topic_skill(name, words, prompts=None, negatives=()):
    """By default it has a prompt for each of its words."""
    asked = prompts or [f"Help me with {word}" for word in words.split()]
    dataset = [{"id": f"p{n}", "prompt": prompt, "assertions": [KNOWS_FACT]} for n, prompt in enumerate(asked)]
    dataset += [{"id": f"n{n}", "prompt": prompt, "should_trigger": False} for n, prompt in enumerate(negatives)]
    files = skill_files(dataset, name)
    files["SKILL.md"] = files["SKILL.md"].replace(scripted_model.DESCRIPTION, f"For {words}.")
    return {f"{name}/{path}": text for path, text in files.items()}


def topic_catalog(**further):
    return {path: text for topic in (TOPICS | further).items() for path, text in topic_skill(*topic).items()}
