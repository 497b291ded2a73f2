"""The models that the options name. A flag overrides a model's table, and that the project file's options."""

from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from skilltrial.errors import InputError
from skilltrial.model.models import CallLimits, Model, Price
from skilltrial_gateway.price_list import provider_and_name
from skilltrial_local.defaults import EMBEDDED
from skilltrial_local.options import ModelOptions
from skilltrial_local.prices import prices_from
from skilltrial_local.project.file import Project
from skilltrial_local.project.trust import require_consent, risky_fields

EMBEDDED_REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
EMBEDDED_OUTPUT_TOKENS = 256
EMBEDDED_MODEL = Model(
    model=EMBEDDED_REPOSITORY,
    price=Price(input=0, output=0),
    max_output_tokens=EMBEDDED_OUTPUT_TOKENS,
    params={"temperature": 0},
)
SERVER_OPTIONS = ("base_url", "protocols", "api_key_env")
SAMPLING_OPTIONS = ("temperature", "reasoning_effort")
NO_CREDENTIALS: dict[str, Any] = {"api_key_env": None, "headers": {}, "header_env": {}, "litellm": {}}


def agent_models_and_judges(options: ModelOptions) -> tuple[list[str], list[str]]:
    agent_models = list(dict.fromkeys(options.models)) or [EMBEDDED]
    # The embedded model is too weak to judge, so it does so only when asked by name.
    judges = list(dict.fromkeys(options.judge_models)) or [name for name in agent_models if name != EMBEDDED][:1]
    return agent_models, judges


def with_user_model(options: ModelOptions, judges: list[str]) -> list[str]:
    """The model of simulated users is set up and priced as a judge's is."""
    return list(dict.fromkeys(filter(None, [*judges, options.user_model])))


def models_from(options: ModelOptions, agent_models: list[str], judges: list[str]) -> dict[str, Model]:
    project, defined = options.project, options.project.models if options.project else {}
    remote = [name for name in dict.fromkeys([*agent_models, *judges]) if name != EMBEDDED]
    if options.base_url and not remote and not options.is_from_project("base_url"):
        raise InputError("--base-url needs --model, the server's name for the model")
    # The server's options are for the models that have no table. If there is none, flags move the agents' models.
    served = [name for name in remote if name not in defined] or [n for n in remote if n in (agent_models or judges)]
    prices = prices_from(options, agent_models, judges)
    if project:
        tables = [name for name in remote if name in defined]
        require_consent(project, [key for name in tables for key in risky_fields(project, name, name in prices)])

    def model(name: str) -> Model:
        own = EMBEDDED_MODEL if name == EMBEDDED else defined.get(name) or Model(model=name)
        sampling = [option for option in SAMPLING_OPTIONS if name in _sampled(options, option, agent_models, judges)]
        changes = _settings(options, ["max_output_tokens", *sampling], own)
        if name == EMBEDDED:
            return own.with_changes(**changes)
        if name in served:
            changes |= _server_settings(options, name, first=served[0])
        return own.with_changes(
            **changes,
            price=prices.get(name) or own.price or (project.prices.get(name) if project else None),
            limits=own.limits.with_changes(**_settings(options, CallLimits.model_fields, own.limits)),
            synthetic=own.synthetic or options.synthetic,
        )

    try:
        models = {name: model(name) for name in (*agent_models, *judges)}
    except ValidationError as error:
        raise InputError(f"--base-url: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from error
    if project:
        _require_known(project, {name: models[name] for name in remote})
    return models


def server_name(model: Model) -> str:
    return model.base_url or model.model.partition("/")[0]


def _sampled(options: ModelOptions, option: str, agent_models: list[str], judges: list[str]) -> Iterable[str]:
    """How agents sample is no concern of their judge. A regrade has no agent, so its flags are for the judges."""
    return agent_models or (options.models if options.is_from_project(option) else judges)


def _settings(options: ModelOptions, names: Iterable[str], own: Model | CallLimits) -> dict[str, Any]:
    return {
        name: value
        for name in names
        if (value := getattr(options, name)) is not None
        if getattr(own, name) is None or not options.is_from_project(name)
    }


def _server_settings(options: ModelOptions, name: str, first: str) -> dict[str, Any]:
    defined = options.project.models if options.project else {}
    settings = {
        option: value
        for option in SERVER_OPTIONS
        if (value := getattr(options, option)) and not (name in defined and options.is_from_project(option))
    }

    def server(name: str) -> str:
        return server_name((defined.get(name) or Model(model=name)).with_changes(**settings))

    # A key goes only to the server that it was given for: the project file's, or else the first model's.
    files_server = options.project.key_server if options.project and options.is_from_project("api_key_env") else None
    if server(name) != (files_server or server(first)):
        settings.pop("api_key_env", None)
    return NO_CREDENTIALS | settings if "base_url" in settings else settings


def _require_known(project: Project, models: dict[str, Model]) -> None:
    """A name that the file has wrong is reported with its line."""
    for name, model in models.items():
        if model.base_url or provider_and_name(model)[0]:
            continue
        cause = f"litellm does not know {model.model!r}: write it as provider/model, or give its base URL"
        if name in project.models:
            raise project.error(project.keys["models", name, "model"], cause)
        for option in ("models", "judge_models"):
            if name in project.options.get(option, ()):
                raise project.error(project.keys[option,], f"there is no [models.NAME] of that name, and {cause}")
