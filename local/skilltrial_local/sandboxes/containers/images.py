"""Gets each trial's image ready: the base that the user named or the default, with the runner and one agent."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from skilltrial.errors import Blocked
from skilltrial.util.cache import cache_folder
from skilltrial.util.schema import fingerprint
from skilltrial.util.threads import in_thread
from skilltrial_local.sandboxes.containers import recipes
from skilltrial_local.sandboxes.containers.building import Builder, Image
from skilltrial_local.sandboxes.containers.engine import output_of
from skilltrial_local.sandboxes.containers.spec import Confinement
from skilltrial_local.sandboxes.masks import Masks


class TrialImages:
    def __init__(self, builder: Builder, confinement: Confinement) -> None:
        self._builder, self._confinement = builder, confinement

    async def image(
        self, base: Image, agent: str | None = None, removed: Sequence[str] = (), workdirs: Sequence[str] = ()
    ) -> Image:
        """`agent` is one with a CLI. The runner has all the others in it."""
        default = await self._builder.pulled(recipes.DEFAULT_IMAGE)
        parts = [await self._builder.built(recipes.python(default))]
        if agent:
            recipe = recipes.agent(agent, default, await self._builder.pulled(recipes.NODE_IMAGE))
            found = await self._builder.find(recipe.tag)
            parts.append(found or await self._builder.built(await in_thread(recipes.with_users_network, recipe)))
        purpose = f"the sandbox for {agent}" if agent else "the sandbox"
        return await self._builder.built(recipes.trial(purpose, base, parts, removed, workdirs))

    async def copies_of_skills(self, base: Image, masks: Masks) -> list[str]:
        """The paths in the image that no trial may find. The usual rules decide, on an outline of its skills."""
        outline = cache_folder().resolve() / "outlines" / fingerprint(base.id)
        if not outline.exists():
            command = [*recipes.PYTHON, f"{recipes.RUNTIME}/list_skills.py"]
            image = (await self.image(base))._replace(volumes=[])
            listed = await output_of(self._confinement.engine, self._confinement.config(image, command, user=0))
            _write_outline(outline, json.loads(listed))
        hidden = await in_thread(masks.in_system, [outline])
        return [f"/{path.relative_to(outline).as_posix()}" for path in hidden if outline in path.parents]


def _write_outline(outline: Path, entries: dict[str, str | None]) -> None:
    outline.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(dir=outline.parent))
    try:
        for name, text in entries.items():
            path = partial.joinpath(*PurePosixPath(name).parts[1:])
            if not path.resolve().is_relative_to(partial):
                raise Blocked(f"--image: it has a skill at {name!r}, which cannot be taken out of it")
            (path if text is None else path.parent).mkdir(parents=True, exist_ok=True)
            if text is not None:
                path.write_bytes(text.encode(errors="surrogateescape"))
        if not outline.exists():  # Another command may have been quicker.
            partial.rename(outline)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
