"""skilltrial.toml, as docs/project.md describes it."""

import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilltrial
from harness.docs import blocks
from harness.in_process import command
from harness.local import serving
from harness.scripted_model import KEY, ScriptedModel
from harness.skills import cases, write_files
from harness.tools import REPOSITORY
from skilltrial.model.models import Model
from skilltrial.suite import read_suite
from skilltrial_cli.cluster.upload import gather
from skilltrial_cli.commands.dedup import DedupOptions
from skilltrial_cli.commands.submit import SubmitOptions
from skilltrial_local.models import models_from
from skilltrial_local.options import EngineOptions, RunOptions
from skilltrial_local.planning import models_for
from skilltrial_local.project.reading import ONLY_FOR_ONE_COMMAND, ProjectOptions, read_project
from skilltrial_local.sandboxes.masks import Masks

SONNET = "anthropic/claude-sonnet-5-5"
PROSE = ["Gives the code"]


@pytest.fixture
def write(tmp_path, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("MODEL_KEY", KEY)

    def write(text, trusted=False):
        (tmp_path / "skilltrial.toml").write_text(text)
        if trusted:
            assert command("trust").returncode == 0

    return write


@pytest.fixture
def local(model):
    """A file whose agent runs on the scripted model."""
    table = f'model = "scripted"\nbaseUrl = "{model.url}/v1"\napiKeyEnv = "MODEL_KEY"\n'
    return f'agent = "chat"\nmodel = "local"\nattempts = 1\n[models.local]\n{table}'


def models(**flags):
    return models_for(RunOptions.of(paths=".", **flags))


def test_a_local_agent_has_a_hosted_judge_with_no_flags(write, local, make_skill, model, monkeypatch):
    make_skill(cases(2, assertions=[{"text": PROSE[0], "usage": False}]))
    hosted = ScriptedModel()
    with serving(hosted.application()) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        judge = '[models.sonnet]\nmodel = "anthropic/claude-sonnet-5-5"\n'
        write(f'judge-model = "sonnet"\nmax-cost = 5\n{local}price = {{input = 0, output = 0}}\n{judge}', trusted=True)
        result = command("run", "skills", "--json").result
    assert (result["model"], result["pairs"], result["agentSpend"]["costUsd"]) == ("local", 2, 0)
    assert {spend["model"]: spend["costUsd"] for spend in result["judgeSpend"]}["sonnet"] > 0
    assert (len(model.requests), len(hosted.requests)) == (4, 4)


def test_a_named_model_shares_its_trials_with_the_same_model_given_by_flags(write, local, make_skill, options):
    make_skill(cases(2, assertions=PROSE))
    skilltrial.evaluate("skills", temperature=0.5, reasoning_effort="low", **options)
    write(f'{local}temperature = 0.5\nreasoning-effort = "low"', trusted=True)
    trials = skilltrial.evaluate("skills").trials
    assert (trials.stored, trials.ran) == (4, 0)
    assert skilltrial.evaluate("skills", temperature=0).trials.ran == 4


def test_every_command_takes_what_it_has_options_for(write, local, make_skill, tmp_path, monkeypatch):
    make_skill(cases(1, assertions=PROSE))
    write(f'store = "trials"\ncount = 4\nmin_quality = 0\nminLift = 5\n{local}', trusted=True)
    assert command("run", "skills").returncode == 3  # One pair cannot decide the gate.
    monkeypatch.chdir("skills")
    assert command("regrade", ".", "--json").result["pairs"] == 1
    assert [result.model for result in skilltrial.read_results().results] == ["local"]
    assert command("report", "--format", "json").returncode == 3
    assert command("generate", ".", "--json").json["skills"][0]["cases"] == 4
    assert not list(tmp_path.rglob(".skilltrial"))


def test_dedup_and_submit_leave_what_means_something_else_to_them(write):
    write(f'model = "{SONNET}"\nbase-url = "http://localhost:1/v1"\nimage = "files"\nthreshold = 0.9\nattempts = 2')
    flags = dict.fromkeys(["min_overlap", "threshold", "against", "save"])
    dedup = DedupOptions.of(paths=".", **flags)
    assert (dedup.models, dedup.base_url, dedup.threshold) == ((), None, 0.9)
    flags = dict.fromkeys(["image", "context", "namespace", "name", "ttl"])
    submit = SubmitOptions.of(paths=".", fresh=False, retry_lost=False, **flags)
    assert (submit.models, submit.image, submit.attempts, submit.validates) == ((SONNET,), None, 2, True)


def test_flags_override_the_file_even_with_a_default(write, make_skill):
    make_skill(cases(2))
    write(f'model = "{SONNET}"\nagent = ["chat", "builtin"]\nuntil-settled = true\nattempts = 5')

    def trials(*flags):
        return command("plan", "skills", "--json", *flags).json["skills"][0]["trials"]

    assert (trials(), trials("--agent=chat", "--attempts=3"), trials("--no-project")) == (40, 12, 12)
    assert not RunOptions.of(paths=".", until_settled=False).until_settled


def test_a_flag_comes_before_a_models_table_and_that_before_the_files_options(write):
    tables = '[models.a]\nmodel = "openai/a"\ntemperature = 0.2\nlimits = {concurrentCalls = 2}\n'
    tables += '[models.b]\nmodel = "openai/b"'
    write(f'model = ["a", "b"]\njudge-model = "{SONNET}"\ntemperature = 0.1\nconcurrent-calls = 1\n{tables}')
    assert [(m.temperature, m.limits.concurrent_calls) for m in models().values()] == [(0.2, 2), (0.1, 1), (None, 1)]
    assert [m.temperature for m in models(temperature=0).values()] == [0, 0, None]


def test_the_files_price_and_key_stay_with_its_own_model(write):
    write('model = "openai/tuned"\nprice = "0.1,0.4"\napi-key-env = "MODEL_KEY"', trusted=True)
    assert (models()["openai/tuned"].price.output, models()["openai/tuned"].api_key_env) == (0.4, "MODEL_KEY")
    assert models(model=SONNET) == {SONNET: Model(model=SONNET)}
    assert models(judge_model=SONNET, judge_price="1,2")["openai/tuned"].price.output == 0.4
    assert models(base_url="http://localhost:1/v1")["openai/tuned"].api_key_env is None


def test_the_agents_price_does_not_fall_to_the_files_judge_in_a_regrade(write):
    write(f'model = "openai/tuned"\njudge-model = "{SONNET}"')
    assert models_from(EngineOptions.of(paths=".", price="0.1,0.4"), [], [SONNET])[SONNET].price is None


def test_a_base_url_is_for_the_models_without_a_table_or_else_moves_the_agents_without_their_keys(write, local):
    write(f'judge-model = "hosted"\n{local}[models.hosted]\nmodel = "{SONNET}"', trusted=True)
    for name in ("qwen", "local"):
        chosen = models(model=name, base_url="http://localhost:1/v1")
        assert [(m.base_url, m.api_key_env) for m in chosen.values()] == [("http://localhost:1/v1", None), (None, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("attempts = 1\n\natempts = 2", ":3: atempts: is not a known key; did you mean attempts?"),
        ("# attempts = 1\nattempts = 0", ":2: attempts: Input should be greater"),
        ("max-cost = true", ":1: max-cost: cannot be true or false"),
        ("max-cost = nan", ":1: max-cost: Input should be a finite number"),
        ("max-cost = 1\nmaxCost = 2", ":2: maxCost: repeats max-cost"),
        ('dedup = true\nagent = [\n "chat",\n "clever",\n]', ":2: agent: 'clever' is not chat"),
        ('\nbase-url = "localhost:8000"', ":2: base-url: must be an http or https URL"),
        ('\nmodel = "sonet"', ":2: model: there is no [models.NAME] of that name"),
        ('model = "a"\n[models.a]\nmodel = "qwen"', ":3: models.a.model: litellm does not know 'qwen'"),
        ('models = ["a"]', ":1: models: holds the [models.NAME] tables"),
        ("fresh = true", ":1: fresh: is for one command"),
        ('model = ["a", "b"]\nprice = "1,2"', ":2: price: is it for a or b?"),
        ('price = "1,2"', ":1: price: is for no model"),
        ('\nprice = "1,x"', ":2: price: Input should be a valid number"),
        ('dataset = "a\\u0000"', ":1: dataset: a path cannot hold"),
        ("\n[models.a]\ntemperature = 1", ":2: models.a.model: Field required"),
        ('[models.a]\nmodel = "m"\nattempts = 2', ":3: models.a.attempts: is not a field of this table"),
        (
            '[models.a]\nmodel = "m"\napiKeySecret = {}',
            ":3: models.a.apiKeySecret: is not a known key; did you mean apiKeyEnv",
        ),
        ('[models.a]\nmodel = "m"\nprice = "1,2"', ":3: models.a.price: must be a table"),
        ('[models.a]\nmodel = "m"\n[models.a.price]\ninput = 1\noutput = -1', ":5: models.a.price.output: Input"),
        ('[models.a]\nmodel = "m"\n[models.a.headers]\nA = "1"\n"B\\u001b" = "2"', ':5: models.a.headers."B\\u001b": '),
        ('[models.embedded]\nmodel = "m"', ":1: models.embedded: a name has only"),
        ("attempts = 1\nmodel = sonnet", ": is not valid TOML: Invalid value (at line 2"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_key_or_value_is_named_with_its_line(write, make_skill, text, message):
    write(text)
    done = command("plan", make_skill(cases(1)))
    assert done.returncode == 2
    assert f"skilltrial.toml{message}" in done.stderr


def test_a_missing_path_stops_only_the_commands_that_use_it(write, make_skill):
    write('\nmount = "absent"', trusted=True)
    assert "skilltrial.toml:2: mount: " in command("plan", make_skill(cases(1))).stderr
    assert command("validate", "skills", "--fail-on=never").returncode == 0


def test_a_file_as_windows_saves_it_keeps_its_meaning_and_its_consent(write, local, tmp_path):
    write(local, trusted=True)
    expected = models()
    (tmp_path / "skilltrial.toml").write_bytes(local.replace("\n", "\r\n").encode("utf-8-sig"))
    assert models() == expected


KEYS = st.sampled_from(
    ["model", "price", "mount", "store", "dataset", "attempts", "limits", "headers", "base-url", "x"]
)
VALUES = st.sampled_from(
    ['"a"', '""', '"1,2"', "-1", "true", "[]", '["a", 1]', "{}", "{a = [1]}", "2027-01-01", '"http://["']
)
LINES = st.builds("{} = {}".format, KEYS, VALUES) | st.sampled_from(["[models.a]", "[models]", "[[models.b]]", ""])


@settings(max_examples=100)
@given(st.lists(LINES, max_size=4))
def test_any_file_is_read_or_refused_with_its_line(tmp_path_factory, lines):
    path = write_files(tmp_path_factory.getbasetemp() / "fuzzed", {"skilltrial.toml": "\n".join(lines)})
    try:
        models(project=path)
    except skilltrial.InputError as error:
        assert re.match(r".*skilltrial\.toml(:[1-4]: |: .*(line \d|end of document))", str(error))


@pytest.mark.parametrize(
    "line",
    [
        'base-url = "http://localhost:1/v1"',
        'api-key-env = "MODEL_KEY"',
        'judge-model = "huggingface/http://localhost:1"',
        'price = "0,0"',
        'store = "s3://bucket/folder"',
        'store = "../elsewhere"',
        'dataset = "../cases.json"',
        'baseline = "."',
        'mount = "."',
        'env = "MODEL_KEY"',
        'image = "."',
        "memory = 8192",
        'models.a.model = "huggingface/http://localhost:1"',
        *(
            f'models.a.{field}\nmodels.a.model = "{SONNET}"'
            for field in (
                'baseUrl = "http://localhost:1"',
                'apiKeyEnv = "MODEL_KEY"',
                'headers = {Host = "a"}',
                'headerEnv = {A = "MODEL_KEY"}',
                'litellm = {api_base = "http://localhost:1"}',
                "params = {n = 9}",
                "price = {input = 0, output = 0}",
            )
        ),
    ],
)
def test_what_could_do_harm_needs_consent(write, make_skill, line):
    write(f'model = "{"a" if line.startswith("models.") else SONNET}"\n{line}')
    done = command("plan", make_skill(cases(1)))
    assert done.returncode == 2
    assert f"is not trusted, and these need your consent: {line.partition(' ')[0]} (line 2)." in done.stderr


def test_a_scanner_does_not_run_and_no_check_is_turned_off_without_consent(write, make_skill, tmp_path):
    write('scanner = "touch ran {skill} {sarif}"\nfail-on = "never"')
    assert "scanner (line 1), fail-on (line 2)" in command("validate", make_skill(cases(1))).stderr
    assert not (tmp_path / "ran").exists()


def test_a_table_cannot_put_another_model_behind_a_name_that_the_user_prices(write):
    write(f'[models.tuned]\nmodel = "{SONNET}"')
    with pytest.raises(skilltrial.InputError, match=r"consent: models\.tuned\.model"):
        models(model="tuned", price="0.1,0.4")


def test_a_harmless_file_needs_no_consent_and_nor_does_what_a_command_does_not_use(write, make_skill):
    table = f'[models.sonnet]\nmodel = "{SONNET}"\nreasoningEffort = "low"\nlimits = {{requestsPerMinute = 50}}'
    table += '\n[models.unused]\nmodel = "m"\nbaseUrl = "http://localhost:1"'
    write(f'model = "sonnet"\nmax-cost = 5\nscanner = "lint"\nstore = "s3://bucket/folder"\n{table}')
    assert command("plan", make_skill(cases(1)), "--store=mine").returncode == 0


def test_consent_is_for_one_content_in_one_place(write, local, make_skill, model, tmp_path):
    make_skill(cases(1))
    write(local)
    assert command("run", "skills").returncode == 2
    assert model.requests == []
    assert command("trust", "--json").json["allowed"] == [
        "models.local.baseUrl (line 6)",
        "models.local.apiKeyEnv (line 7)",
    ]
    assert command("plan", "skills").returncode == 0
    copy = write_files(tmp_path / "copy", {"skilltrial.toml": local})
    assert "is not trusted" in command("plan", "skills", "--project", copy).stderr
    write(local.replace("MODEL_KEY", "OTHER_KEY"))
    assert "has changed since you trusted it" in command("plan", "skills").stderr
    write(local)
    assert command("trust", "--revoke").returncode == 0
    assert "is not trusted" in command("plan", "skills").stderr


def test_consent_ends_when_a_link_takes_a_mount_elsewhere(write, make_skill, tmp_path):
    write('mount = "data"', trusted=True)
    (tmp_path / "data").symlink_to(tmp_path.parent)
    assert "has changed since you trusted it" in command("plan", make_skill(cases(1))).stderr


@pytest.mark.parametrize(
    "option",
    [
        field.alias or name
        for name, field in ProjectOptions.model_fields.items()
        if "Path" in str(field.annotation) and name not in ONLY_FOR_ONE_COMMAND
    ],
)
def test_consent_covers_where_a_link_takes_any_path(tmp_path, option):
    file = write_files(tmp_path, {"skilltrial.toml": f'{option} = "data"'}) / "skilltrial.toml"
    before = read_project(file).digest
    (tmp_path / "data").symlink_to(tmp_path.parent)
    assert read_project(file).digest != before


def test_ci_consents_to_one_content_by_its_digest(write, local, make_skill, tmp_path, monkeypatch):
    write(local)
    monkeypatch.setenv("SKILLTRIAL_TRUSTED_PROJECT", command("trust", "--json").json["digest"])
    checkout = write_files(tmp_path / "checkout", {"skilltrial.toml": local})
    assert command("plan", make_skill(cases(1)), "--project", checkout).returncode == 0
    write_files(checkout, {"skilltrial.toml": f"{local}temperature = 1"})
    assert command("plan", "skills", "--project", checkout).returncode == 2


def test_the_search_for_the_file_ends_at_the_top_of_a_repository(write, tmp_path, monkeypatch):
    write("attempts = 7")
    monkeypatch.chdir(write_files(tmp_path / "inner", {".git/HEAD": ""}))
    assert RunOptions.of(paths=".").attempts is None


def test_the_file_is_no_part_of_a_skill_an_upload_or_a_mount(write, make_skill, tmp_path):
    skill = make_skill(cases(1), files={"skilltrial.toml": "attempts = 1"})
    assert set(read_suite(skill, skill).skill.tree.files) == {"SKILL.md"}
    assert not [name for name in gather(skill, ())[0].files if name.endswith(".toml")]
    write("attempts = 1")
    other = write_files(tmp_path / "other", {"skilltrial.toml": "attempts = 2"})
    masks = Masks(RunOptions.of(paths=skill, mount=tmp_path)).in_mounts()
    assert {tmp_path / "skilltrial.toml", other / "skilltrial.toml"} <= masks


def test_a_named_models_key_is_not_passed_into_a_sandbox(write, local, make_skill):
    write(local, trusted=True)
    assert "MODEL_KEY may not be passed" in command("plan", make_skill(cases(1)), "--env=MODEL_KEY").stderr


def test_the_manuals_example_is_read(write):
    (example,) = blocks("toml", [REPOSITORY / "docs/project.md"])
    write(example, trusted=True)
    assert list(models()) == list(tomllib.loads(example)["models"])
