"""What single providers and company networks need, through the gateway and against the strict stand-ins."""

import contextlib
import json
import os
from unittest import mock

import pytest

from harness.fakes import MemoryStore
from harness.gateway import ASK, token_request
from harness.in_process import command
from harness.providers import KEY, TOKEN, serving_providers
from harness.skills import cases
from skilltrial.model.models import Model, Price, Tokens
from skilltrial_gateway import metering
from skilltrial_gateway.price_list import look_up
from skilltrial_gateway.protocols import CHAT, MESSAGES, RESPONSES
from skilltrial_gateway.reasoning import ReasoningMemory, joined_details
from skilltrial_gateway.routing import Route
from skilltrial_gateway.service import GatewayService

SONNET, LUNA, GEMINI = "anthropic/claude-sonnet-5-5", "openai/gpt-6-luna", "gemini/gemini-3.8-flash"
BASH = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object", "properties": {}}}}
HELLO = {
    CHAT: ASK,
    MESSAGES: ASK | {"max_tokens": 2000, "stream": True},
    RESPONSES: {"input": [{"role": "user", "content": "hi"}], "stream": True},
}
BOTH_PATHS = pytest.mark.parametrize("dialect", [MESSAGES, CHAT], ids=["pass-through", "litellm"])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving_providers(tmp_path_factory.mktemp("providers")) as providers:
        yield providers


@pytest.fixture
def providers(served, tmp_path, monkeypatch):
    served.reset()
    monkeypatch.setattr(metering, "FIRST_BACKOFF_SECONDS", 0.001)
    environment = served.environment | {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    with mock.patch.dict(os.environ, environment, clear=True):
        yield served


class Caller:
    def __init__(self, session):
        self.session, self.streamed = session, b""

    async def call(self, body=ASK, dialect=CHAT, headers=()):
        async def forward(chunk):
            self.streamed += chunk

        return await metering.complete(self.session, dialect, body, dict(headers), forward)

    async def loop(self, prompt, results):
        """Goes on as `builtin` does, with these results for its tool calls."""
        messages = [{"role": "system", "content": "Work."}, {"role": "user", "content": prompt}]
        for result in results:
            response = await self.call({"messages": messages, "tools": [BASH]})
            assert response.status == 200, response.body
            (call,) = json.loads(response.body)["choices"][0]["message"]["tool_calls"]
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return await self.call({"messages": messages, "tools": [BASH]})


@contextlib.asynccontextmanager
async def calling(model, **settings):
    service = GatewayService(MemoryStore(), {"model": Route(Model(model=model, **settings))})
    try:
        yield Caller(service.session(await service.open(token_request("key", "model", is_judge=True))))
    finally:
        await service.shut_down()


@BOTH_PATHS
async def test_an_auth_token_and_custom_headers_reach_anthropic_and_netrc_does_not(providers, tmp_path, dialect):
    (tmp_path / ".netrc").write_text("default login anonymous password me@example.com\n")
    del os.environ["ANTHROPIC_API_KEY"]
    os.environ.update(ANTHROPIC_AUTH_TOKEN=TOKEN, ANTHROPIC_CUSTOM_HEADERS="X-Team: docs\nX-Tier:gold", PASS="open")
    async with calling(SONNET, headers={"X-Cost-Centre": "7"}, header_env={"X-Pass": "PASS"}) as caller:
        assert (await caller.call(HELLO[dialect], dialect)).status == 200
    (headers,) = providers.headers
    assert [headers[name] for name in ("x-team", "x-tier", "x-cost-centre", "x-pass")] == ["docs", "gold", "7", "open"]


@pytest.mark.parametrize("dialect", HELLO, ids=lambda dialect: dialect.name)
async def test_a_header_can_be_the_only_key_of_a_companys_gateway(providers, dialect):
    os.environ["BEARER"] = f"Bearer {TOKEN}"
    server = {"base_url": "https://openai.company.example/v1", "header_env": {"Authorization": "BEARER"}}
    async with calling("house-model", **server) as caller:
        assert (await caller.call(HELLO[dialect], dialect)).status == 200
    assert providers.headers[-1].getall("Authorization") == [f"Bearer {TOKEN}"]


async def test_a_secret_header_that_a_server_quotes_is_not_passed_on(providers):
    os.environ["PASS"] = "Bearer open-sesame"
    providers.interfere = lambda response: type(response)(status=400, text="bad pass open-sesame")
    async with calling(SONNET, header_env={"X-Pass": "PASS"}) as caller:
        assert (await caller.call(HELLO[MESSAGES], MESSAGES)).body == b"bad pass [key]"


@BOTH_PATHS
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", None])
async def test_a_private_ca_is_trusted_only_where_it_is_named(providers, dialect, variable):
    folder = os.environ.pop("SSL_CERT_DIR")
    os.environ.update({variable: f"{folder}/company.pem"} if variable else {})
    async with calling(SONNET) as caller:
        response = await caller.call(HELLO[dialect], dialect)
    assert (response.status == 200, len(providers.requests)) == ((True, 1) if variable else (False, 0))


async def test_azure_signs_in_with_entra_id(providers):
    del os.environ["AZURE_API_KEY"], os.environ["OPENAI_API_KEY"]
    os.environ.update(AZURE_TENANT_ID="tenant", AZURE_CLIENT_ID="client", AZURE_CLIENT_SECRET="secret")
    async with calling("azure/my-deployment") as caller:
        assert (await caller.call()).status == 200
    assert providers.headers[-1]["Authorization"] == f"Bearer {TOKEN}"


async def test_openais_model_behind_a_base_url_takes_tools(providers):
    server = {"base_url": "https://openai.company.example/v1", "api_key_env": "OPENAI_API_KEY"}
    async with calling("house-model", **server) as caller:
        assert (await caller.loop("[[run: a]] [[run: b]]", ["", ""])).status == 200
        assert caller.session.fault is None
    assert len(providers.turns) == 3


@pytest.mark.parametrize("dialect", HELLO, ids=lambda dialect: dialect.name)
@pytest.mark.parametrize(
    ("model", "sent"),
    [(SONNET, '"effort": "low"'), (LUNA, 'effort": "low"'), (GEMINI, '"thinkingLevel": "low"')],
)
async def test_settings_reach_each_provider_in_its_own_terms(providers, model, sent, dialect):
    async with calling(model, reasoning_effort="low", temperature=0.2) as caller:
        assert (await caller.call(HELLO[dialect], dialect)).status == 200, providers.refusals
    assert sent in json.dumps(providers.requests[-1])


async def test_a_setting_of_another_protocol_is_not_passed_through(providers):
    server = {"base_url": "https://api.anthropic.com/v1", "protocols": ["messages"], "api_key_env": "ANTHROPIC_API_KEY"}
    async with calling("claude-sonnet-5-5", params={"seed": 1, "stop": "END"}, **server) as caller:
        assert (await caller.call(HELLO[MESSAGES], MESSAGES)).status == 200, providers.refusals
    assert providers.requests[-1]["stop_sequences"] == ["END"]


@pytest.mark.parametrize("model", [SONNET, "bedrock/us.anthropic.claude-sonnet-5-5", "vertex_ai/claude-sonnet-5-5"])
async def test_each_turn_of_a_loop_reads_the_last_from_claudes_cache_and_is_metered_so(providers, model):
    async with calling(model) as caller:
        await caller.loop("[[run: a]] [[run: b]] [[run: c]]", ["word " * 1000] * 3)
        usage = caller.session.usage
    turns = providers.turns
    assert [turn.cached for turn in turns] == [0, 0, turns[1].input, turns[2].input]
    assert (usage.cached_tokens, usage.cache_written_tokens) == (turns[1].input + turns[2].input, turns[3].input)
    assert usage.input_tokens + usage.output_tokens == providers.tokens


async def test_single_calls_share_their_instructions_in_the_cache_and_do_not_write_the_rest(providers):
    async with calling(SONNET) as caller:
        for question in ("one " * 900, "two " * 900):
            instructions = {"role": "system", "content": "word " * 1000}
            await caller.call({"messages": [instructions, {"role": "user", "content": question}]})
    assert 0 < providers.turns[1].cached == providers.cache_written < 1300


@pytest.mark.parametrize("dialect", [CHAT, RESPONSES], ids=["collected", "streamed"])
async def test_a_stream_from_claude_that_breaks_off_is_no_answer(providers, dialect):
    def break_off(response):
        response.text = response.text.partition("event: content_block_stop")[0]
        return response

    providers.interfere = break_off
    async with calling(SONNET) as caller:
        await caller.call(HELLO[dialect], dialect)
        assert caller.session.fault
        assert caller.session.usage.unmetered_calls == len(providers.turns)


async def test_tools_are_not_dropped_for_a_model_that_litellm_does_not_list(providers):
    async with calling("bedrock/converse/vendor.unlisted-v1:0") as caller:
        response = await caller.call({"messages": [{"role": "user", "content": "[[run: a]]"}], "tools": [BASH]})
    assert json.loads(response.body)["choices"][0]["message"]["tool_calls"]


async def test_a_model_that_cannot_take_tools_is_refused_with_the_cause(providers):
    async with calling("bedrock/ai21.jamba-1-5-mini-v1:0") as caller:
        assert (await caller.call(ASK | {"tools": [BASH]})).status != 200
        assert "doesn't support tool use" in caller.session.fault.message


@pytest.mark.parametrize("stream", [False, True])
async def test_a_tool_call_that_gemini_fails_to_write_is_metered_and_not_sent_again(providers, stream):
    providers.malformed_calls = 1
    async with calling(GEMINI) as caller:
        assert (await caller.call(ASK | {"tools": [BASH], "stream": stream})).status == 200
        usage = caller.session.usage
    assert (usage.calls, usage.input_tokens + usage.output_tokens) == (1, providers.tokens)


LONG = {"messages": [{"role": "user", "content": "Each of these words is a token of its own. " * 1000}]}


async def test_ollama_is_asked_for_a_context_that_holds_the_prompt(providers):
    async with calling("ollama/qwen3") as caller:
        assert (await caller.call(LONG)).status == 200
    assert providers.turns[0].input > 10_000


@pytest.mark.parametrize("stream", [False, True])
async def test_a_server_that_cuts_prompts_is_refused_with_the_cause(providers, stream):
    async with calling("qwen3", base_url=f"{providers.ollama_url}/v1") as caller:
        await caller.call(LONG | {"stream": stream})
        fault = caller.session.fault
    assert fault.remedy == "fix"
    assert "cuts prompts: it read 4,096 tokens" in fault.message


async def test_a_retired_model_is_named_with_its_successor(providers):
    async with calling("anthropic/claude-sonnet-4-5") as caller:
        await caller.call()
        assert f"was retired on 2026-11-30; its successor is '{SONNET}'" in caller.session.fault.message
        assert KEY not in caller.session.fault.message


def test_reasoning_is_restored_once_however_often_an_agent_repeats_its_call():
    message, memory = {"role": "assistant", "tool_calls": [{"id": "a"}]}, ReasoningMemory()
    memory.keep(message | {"reasoning_content": "long"})
    assert memory.restored([message, message]) == [message, message | {"reasoning_content": "long"}]


def test_fragments_of_reasoning_are_joined_under_their_signature():
    text = {"type": "reasoning.text", "index": 0}
    fragments = [text | {"text": "one "}, text | {"text": "two"}, text | {"text": "", "signature": "s"}]
    assert joined_details(fragments) == [text | {"text": "one two", "signature": "s"}]


def test_plan_names_a_retired_model_with_its_successor(make_skill, tmp_path):
    done = command("plan", make_skill(cases(1)), "--model=deepseek/deepseek-chat", "--store", tmp_path / "store")
    assert "was retired on 2026-07-24; its successor is 'deepseek/deepseek-flash'" in done.stderr


@pytest.mark.parametrize("server", [{"model": SONNET}, {"model": "claude-house", "base_url": "http://gateway/v1"}])
def test_a_price_without_cache_rates_does_not_understate_claudes_writes(server):
    price = look_up(Model(**server, price=Price(input=4, output=20))).price
    assert (price.cache_write, price.cache_write_hour) == (5, 8)


@pytest.mark.parametrize(("hour_rate", "dollars"), [(0, 0), (None, 5), (8, 8)])
def test_only_a_missing_rate_for_an_hours_cache_is_that_of_other_writes(hour_rate, dollars):
    given = Price(input=4, output=20, cache_write=5, cache_write_hour=hour_rate)
    price = look_up(Model(model="house", base_url="http://gateway/v1", price=given)).price
    assert price.cost(Tokens(input=10**6, output=0, cache_written_for_an_hour=10**6)) == dollars


@pytest.mark.parametrize("given", [None, Price(input=4, output=20)])
def test_cache_reads_that_are_listed_as_free_are_not_charged_as_input(given):
    price = look_up(Model(model="tensormesh/openai/gpt-oss-120b", price=given)).price
    assert price.cost(Tokens(input=10**6, output=0, cached=10**6)) == 0


def test_cache_writes_that_are_listed_at_0_are_charged_as_input():
    price = look_up(Model(model="zai/glm-5")).price
    assert price.cost(Tokens(input=10**6, output=0, cache_written=10**6)) == price.input > 0


@pytest.mark.parametrize(("location", "rate"), [("global", 2), ("us-east5", 2.2)])
def test_a_regional_endpoint_of_vertex_has_its_dearer_price(location, rate):
    assert (
        look_up(Model(model="vertex_ai/claude-sonnet-5-5", litellm={"vertex_location": location})).price.input == rate
    )


@pytest.mark.parametrize(
    ("part", "reason"),
    [({"type": "refusal", "refusal": "No."}, "ContentRefused"), ({"type": "output_text", "text": ""}, None)],
    ids=["a refusal", "an empty message"],
)
@pytest.mark.parametrize("stream", [False, True])
async def test_a_refusal_through_responses_is_told_from_an_empty_message(providers, part, reason, stream):
    def replace_text(response):
        said = {"type": "output_text", "text": "I do not know."}
        events = [event for event in response.text.split("\n\n") if "output_text.delta" not in event]
        response.text = "\n\n".join(events).replace(json.dumps(said)[:-1], json.dumps(part)[:-1])
        return response

    providers.interfere = replace_text
    async with calling(LUNA) as caller:
        await caller.call(ASK | {"tools": [BASH], "stream": stream})
        assert (caller.session.fault and caller.session.fault.reason) == reason


async def test_claude_codes_features_reach_anthropic_through_litellm_too(providers):
    beta = {"anthropic-beta": "context-1m-2025-08-07"}
    async with calling(SONNET, reasoning_effort="low") as caller:
        await caller.call(HELLO[MESSAGES], MESSAGES, beta)
    assert beta["anthropic-beta"] in providers.headers[-1].get("anthropic-beta", "")
