"""What the gateway reads from the first request of a routing trial."""

import asyncio

from harness.gateway import HeldModel, token_request
from skilltrial.ports import SkillEntry
from skilltrial.store.folder import FolderStore
from skilltrial_gateway.service import GatewayService

TOOLS = [{"type": "function", "function": {"name": "load_skill"}}]


async def choice_of(store, descriptions, listing):
    skills = [SkillEntry(name=name, description=text, digest="0", folder=name) for name, text in descriptions.items()]
    model = HeldModel()
    model.answering.set()
    service = GatewayService(store, {"held": model})
    token = await service.open(token_request("trial", "held", prompt="Sail", skills=skills, calls_to_choose=1))
    service.start(service.session(token))
    await service.complete(token, {"messages": [{"role": "system", "content": listing}], "tools": TOOLS})
    return (await service.close("trial", None)).execution.choice


def test_a_skill_is_not_listed_just_because_another_name_ends_in_its_own(tmp_path):
    descriptions = {"edit-pdf": "Changes pages.", "pdf": "Reads forms.", "tides": "Knows the harbour."}
    choice = asyncio.run(choice_of(FolderStore(tmp_path), descriptions, "- edit-pdf: Changes pages.\n- tides: Knows"))
    assert (choice.unlisted, choice.shortened) == ([1], [2])
