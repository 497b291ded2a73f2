"""From an environment folder to the container that its cases run in."""

from collections.abc import Mapping
from pathlib import Path

from skilltrial.model.containers import Build, Container
from skilltrial.suite.build_contexts import read_context
from skilltrial.suite.contents import Suite, some_of
from skilltrial.suite.environment_folders import EnvironmentFolder
from skilltrial.suite.files import Tree
from skilltrial.suite.settings import may_set


def container_of(suite: Suite, environment: EnvironmentFolder, root: Path, as_root: bool) -> Container:
    dockerfile = environment.dockerfile
    assert dockerfile
    context, copies = read_context(environment.context, root, dockerfile.portable_text(), suite.skill_text)
    if dockerfile.only_names_an_image:  # Cases that name one image then share it, whatever lies beside them.
        context, copies = Tree({"Dockerfile": context.files["Dockerfile"]}), []
    is_answer = suite.skill.answer_key.is_dataset
    context = Tree({name: file for name, file in context.files.items() if not is_answer(name, file.data)})
    if copies:
        suite.settings.notes.append(f"the image is built without the skill's own {some_of(copies)}")
    suite.contexts[context.digest] = context
    build = Build(context=context.digest, arguments=environment.arguments, bases=dockerfile.bases)
    return Container(build=build, as_root=as_root, variables=settable(environment.variables))


def settable(variables: Mapping[str, str]) -> dict[str, str]:
    """Tasks pass on the keys and settings of agents as a matter of course. Here the runner sets those."""
    return {name: value for name, value in variables.items() if may_set(name, value)}
