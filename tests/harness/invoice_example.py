"""Has the scripted model act as the `builtin` agent might on examples/invoice-writer: `model.interfere = play`."""

import json
import re

from aiohttp import web

from harness import scripted_wire
from harness.scripted_model import strings_in
from harness.tools import REPOSITORY

EXAMPLE = REPOSITORY / "examples/invoice-writer"
COUNTRIES = {"Germany": "DE", "France": "FR", "Ireland": "IE", "Spain": "ES", "Portugal": "PT"}
ORDER = re.compile(rf"(?:Invoice|bill|charge|docx to) (.{{1,30}}) in ({'|'.join(COUNTRIES)}) for .*?(input/\w+\.csv)")


def play(body):
    if not body.get("tools"):  # The judge's calls stay as they are scripted.
        return None
    context = "\n".join(strings_in([body.get("system"), body["messages"]]))
    taken = len(set(re.findall(r"\bscripted_call_\d+", context)))
    step = list(_steps(context))[taken]
    text, call = (step, None) if isinstance(step, str) else (None, (*step, f"scripted_call_{taken}"))
    turn = scripted_wire.Turn(body["model"], "scripted", text, call, len(json.dumps(body)) // 4, 60, 0, cut=False)
    whole, events = scripted_wire.PROTOCOLS["/v1/messages" if "system" in body else "/v1/chat/completions"]
    if body.get("stream"):
        return web.Response(text="".join(events(turn, body)), content_type="text/event-stream")
    return web.json_response(whole(turn))


def _steps(context):
    if not (order := ORDER.search(context)):
        yield "VAT stands for **value-added tax**."
        return
    customer, country, path = order.groups()
    if "- invoice-writer:" not in context:
        draft = f"# Invoice\n\nTo: {customer}, {country}\n\nFor the order in {path}, plus VAT. Payable in 30 days.\n"
        yield "bash", {"command": f"cat {path}"}
        yield "write_file", {"path": "invoice.md", "content": draft}
        yield "I drafted `invoice.md`. I still need:\n\n1. your VAT rate for this customer\n2. your payment terms"
        return
    script = "python3 .agents/skills/invoice-writer/scripts/make_invoice.py"
    yield "load_skill", {"name": "invoice-writer"}
    yield "bash", {"command": f'{script} {path} --customer "{customer}" --country {COUNTRIES[country]}'}
    if total := re.search(r"Total due: (EUR [\d,.]+)", context):
        yield f"I wrote `invoice.docx` for {customer}. The total due is **{total[1]}**."
    else:
        yield f"I wrote no invoice: the skill has no VAT rate for {country}, and I must not guess one."
