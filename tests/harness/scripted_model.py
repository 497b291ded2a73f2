"""A scripted stand-in for a paid model. It speaks Chat Completions, Messages and Responses, and counts what it serves.

As an agent, it loads any skill that it is offered, follows directions written as [[name: value]], and then answers with
the lines marked FACT in its context. As a judge, it passes a check when the text that the check puts in quotes, or else
the word FACT, is in the work; `decide` has the further kinds of check. Asked for cases, it writes ones that ask for the
harbour code. With [[ask: thing]] in its context, the agent first asks for that thing. As a simulated user, it answers a
question with the facts that name what is asked for, and is otherwise done. As a proposer, it makes in turn the edits
that a failed prompt asks for with [[propose: OLD => NEW]], and otherwise pastes the failed checks into the skill.
"""

import asyncio
import base64
import functools
import io
import itertools
import json
import math
import re
import sys
import time

from aiohttp import web

try:
    from harness import check_classifier, scripted_wire
except ImportError:  # in a pod, the files lie side by side
    import check_classifier
    import scripted_wire

KEY = "scripted-provider-key"
DESCRIPTION = "Knows the harbour code."
PROBE = "test of its set-up"
USER = "You play a person"
SHELL_TOOLS = {"bash": "command", "Bash": "command", "exec_command": "cmd"}
SKILL_TOOLS = {"load_skill": "name", "Skill": "skill", "skill": "name"}


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def judge(document):
    return {"checks": [{"number": check["number"]} | decide(check["check"], document) for check in document["checks"]]}


def decide(check, document):
    """It knows nothing but what the request holds."""
    work = "\n".join(strings_in(document["work"]))
    text = re.search(r"'(.+?)'|$", check)[1] or "FACT"
    if re.match(r"(Runs|Ran|Calls) ", check) and "actions" not in document["work"]:
        return {"needs": "actions", "passed": False}
    if check.startswith("Every figure"):
        figures = set(re.findall(r"\d[\d.]*\d", document["work"]["answer"]))
        return {"absent": True, "passed": all(figure in str(document.get("inputs")) for figure in figures)}
    if check.startswith("Looks "):
        colours = document.get("colours", {})
        label = next((label for label, colour in colours.items() if colour == text and label in work), "")
        is_unseen = not colours and re.search(r"\[(Picture|Not shown):", work)
        return {"needs": "unshown" if is_unseen else "nothing", "quote": label, "passed": bool(label)}
    is_found = text in work or (" " in text and text in " ".join(work.split()))
    is_unread = not is_found and "[Not read in full:" in work
    return {"needs": "unshown" if is_unread else "nothing", "quote": text * is_found, "passed": is_found}


def colours_in(message):
    """The strongest of red, green and blue in each picture, by the text that stands before it."""
    parts, colours = message.get("content") if isinstance(message, dict) else None, {}
    for label, part in itertools.pairwise(parts if isinstance(parts, list) else ()):
        if part.get("type") == "image_url":
            from PIL import Image

            data = base64.b64decode(part["image_url"]["url"].partition(",")[2])
            mean = Image.open(io.BytesIO(data)).convert("RGB").resize((1, 1)).getpixel((0, 0))
            colours[label["text"].removeprefix("Picture: ")] = ("red", "green", "blue")[mean.index(max(mean))]
    return colours


def draft(document):
    kinds = [entry["kind"] for entry in document["wanted"] for _ in range(entry["count"])]
    checks = {"expected_output": "4711", "assertions": ["Gives '4711'"]}
    numbered = enumerate(kinds, len(document["existing_prompts"]))
    return {"cases": [checks | {"kind": kind, "prompt": f"Which code? ({number})"} for number, kind in numbered]}


def play_user(document):
    asked = re.search(r"Which ([\w ]+)\?", document["conversation"][-1]["agent"])
    facts = [fact for fact in document["facts"] if asked and asked[1] in fact]
    return {"done": not asked, "message": "\n".join(facts) or "No idea."}


def propose(document):
    failures = document["failures"]
    asked = re.findall(r"\[\[propose: (.+?) => (.+?)\]\]", failures[0]["prompt"])[len(document["earlier_edits"]) :]
    checks = [check["check"] for failure in failures for check in failure["failed_checks"]]
    old, new = asked[0] if asked else ("", "".join(f"FACT {check}\n" for check in checks))
    if old == "description":
        return {"reason": "Describe it anew", "description": new, "replacements": []}
    reason = f"Write {new} for {old}" if old else "Paste the checks"
    return {"reason": reason, "description": "", "replacements": [{"old": old, "new": new}]}


def steps(tools, context):
    """The tool calls that the directions ask for, in the names of this agent's tools."""
    shell = next(name for name in SHELL_TOOLS if name in tools)
    loader = next((name for name in SKILL_TOOLS if name in tools), None)
    offered = re.search(r"^Skills:\n- ([\w-]+):|^- (demo)\b|<name>(demo)</name>", context, re.MULTILINE)
    if offered and "[[ignore skills]]" not in context:
        name = offered[offered.lastindex]
        if "[[look around]]" in context:
            yield shell, {SHELL_TOOLS[shell]: "ls"}
        if loader:
            yield loader, {SKILL_TOOLS[loader]: name}
        else:
            yield shell, {SHELL_TOOLS[shell]: f"cat .agents/skills/{name}/SKILL.md"}
    for command in dict.fromkeys(re.findall(r"\[\[run: (.+?)\]\]", context)):
        yield shell, {SHELL_TOOLS[shell]: command, "description": "As directed"}
    for path in dict.fromkeys(re.findall(r"\[\[view: (.+?)\]\]", context)):
        yield from [("view_picture", {"path": path})] if "view_picture" in tools else []
    for ending in dict.fromkeys(re.findall(r"\[\[call: (.+?)\]\]", context)):
        if "ToolSearch" in tools and (deferred := re.search(rf"mcp__\w+__{ending}", context)):
            yield "ToolSearch", {"query": f"select:{deferred[0]}"}
        yield from ((name, {}) for name in tools if name.endswith(ending))


def tool_names(body):
    for tool in body.get("tools") or []:
        if tool.get("type") == "namespace":
            yield from (f"{tool['name']}.{inner['name']}" for inner in tool["tools"])
        else:
            yield tool.get("function", tool).get("name", "")


def act(body):
    """The next message: (text, None) or (None, (tool, arguments))."""
    history = body.get("messages") or body["input"]
    context = "\n".join(strings_in([body.get("system"), body.get("tools"), history]))
    roles = {
        "You grade the work": judge,
        "You write test cases": draft,
        USER: play_user,
        "You improve a skill": propose,
    }
    for opening, role in (roles | {check_classifier.OPENING: check_classifier.classify}).items():
        if opening in context:
            document = json.loads(next(s for s in strings_in(history[-1]) if s.startswith("{")))
            return json.dumps(role(document | {"colours": colours_in(history[-1])})), None
    tools = list(tool_names(body))
    if PROBE in str(body) and tools and "scripted_call" not in context:
        return None, (tools[0], {"locker": "123"}, "scripted_call_0")
    if SHELL_TOOLS.keys() & tools:
        taken = len(set(re.findall(r"\bscripted_call_\d+", context)))
        for call in list(steps(tools, context))[taken:]:
            return None, (*call, f"scripted_call_{taken}")
    for thing in re.findall(r"\[\[ask: (.+?)\]\]", context):
        if f"Which {thing}?" not in context:
            return f"Which {thing}?", None
    context += "".join(f"\nFACT {path} is {colour}" for path, colour in colours_in(history[-1]).items())
    return "\n".join(dict.fromkeys(re.findall(r"\bFACT [^\n\\\"]*", context))) or "I do not know.", None


class Hold:
    """Keeps each call that contains `direction` waiting until the test releases it, in the order of arrival."""

    def __init__(self, name):
        self.direction = f"[[hold: {name}]]"
        self._arrived = self._released = 0

    @property
    def waiting(self):
        """How many calls have arrived and are not released, whether or not their callers are still there."""
        return max(self._arrived - self._released, 0)

    def release(self, calls=math.inf):
        """Lets so many more calls through, those that are yet to arrive included."""
        self._released += calls

    async def await_release(self):
        self._arrived += 1
        place = self._arrived
        while place > self._released:
            await asyncio.sleep(0.02)


class ScriptedModel:
    def __init__(self):
        self.requests, self.paths, self.spans = [], [], []
        self.totals = {"calls": 0, "input": 0, "output": 0, "cached": 0}
        self.act = act
        self.interfere = None  # may return a response that replaces the scripted one
        self.failing = None  # a status, "malformed", "half", "silent", or "held" to answer later
        self.keys = {KEY}
        self._holds = {}

    @functools.cached_property
    def probes(self):
        """It serves the probes of a run or of `doctor`. It has its own `requests` and failures, and shares the rest."""
        probes = ScriptedModel()
        probes.totals, probes.keys = self.totals, self.keys
        return probes

    def hold(self, name):
        return self._holds.setdefault(name, Hold(name))

    def application(self):
        application = web.Application(client_max_size=2**27)
        for path in scripted_wire.PROTOCOLS:
            application.router.add_post(path, self.route)
        application.router.add_get("/totals", self.report)
        application.router.add_get("/requests", self.report)
        application.router.add_get("/failing/{how:.*}", self.fail_from_now)
        application.router.add_get("/keys/{keys}", self.take_keys)
        application.router.add_get("/holds/{name}", self.report_hold)
        application.router.add_get("/holds/{name}/release/{calls}", self.release_hold)
        return application

    async def take_keys(self, request):
        """From now on only these, which commas separate, are valid."""
        self.keys.clear()
        self.keys.update(request.match_info["keys"].split(","))
        return web.Response()

    async def report_hold(self, request):
        return web.json_response(self.hold(request.match_info["name"]).waiting)

    async def release_hold(self, request):
        self.hold(request.match_info["name"]).release(float(request.match_info["calls"]))
        return web.Response()

    async def fail_from_now(self, request):
        self.failing = request.match_info["how"].removeprefix("no") or None
        return web.Response()

    async def fail(self, request, body):
        how = self.failing
        if how.isdecimal():
            return web.json_response({"error": {"message": "as scripted"}}, status=int(how))
        response = web.StreamResponse()
        while self.failing == "silent":
            await asyncio.sleep(0.1)
        if how != "silent":
            await response.prepare(request)
            opening = b'{"choices": [{"index": 0, "delta": {"content": "FACT"}}]'
            await response.write(b"data: %s}\n\n" % opening if body.get("stream") else opening)
        if how != "malformed" and request.transport:
            request.transport.close()
        return response

    async def report(self, request):
        totals = self.totals | {"requests": len(self.requests)}
        return web.json_response(totals if request.path == "/totals" else self.requests[-50:])

    async def route(self, request):
        return await (self.probes if PROBE.encode() in await request.read() else self).serve(request)

    async def serve(self, request):
        body = await request.json()
        self.requests.append(body)
        self.paths.append(request.path)
        key = request.headers.get("x-api-key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        if key not in self.keys:
            return web.json_response({"error": {"message": f"Incorrect API key: {key}"}}, status=401)
        if held := re.search(r"\[\[hold: ([\w-]+)\]\]", json.dumps(body)):
            await self.hold(held[1]).await_release()
        while self.failing == "held":
            await asyncio.sleep(0.1)
        if self.failing:
            return await self.fail(request, body)
        if self.interfere and (response := self.interfere(body)) is not None:
            return response
        written = json.dumps(body)

        def direction(name, default):
            return float(found[1]) if (found := re.search(rf"\[\[{name}: ([\d.]+)\]\]", written)) else default

        began = time.monotonic()
        await asyncio.sleep(direction("sleep", 0))
        self.spans.append((began, time.monotonic()))
        text, call = self.act(body)
        if (forced := body.get("tool_choice")) and isinstance(forced, dict) and forced.get("type") == "tool":
            text, call = None, (forced["name"], json.loads(text), "forced")
        wanted = int(direction("tokens", 20))
        most = body.get("max_tokens") or body.get("max_output_tokens") or body["max_completion_tokens"]
        usage = len(written) // 4, min(wanted, most), int(direction("cached", 0))
        for name, amount in zip(self.totals, (1, *usage), strict=True):
            self.totals[name] += amount
        turn = scripted_wire.Turn(
            body["model"], f"scripted_{len(self.requests)}", text, call, *usage, cut=most < wanted
        )
        whole, events = scripted_wire.PROTOCOLS[request.path]
        if not body.get("stream"):
            return web.json_response(whole(turn))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in events(turn, body):
            await response.write(event.encode())
        return response


if __name__ == "__main__":
    web.run_app(ScriptedModel().application(), port=int(sys.argv[1]), print=None, shutdown_timeout=0.1)
