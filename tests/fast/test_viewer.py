"""The viewer's documents: revisions, files, following a store, and who may read them."""

import asyncio
import contextlib
import gzip
import importlib
import json
import random
import shlex
from pathlib import Path

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilltrial
from harness import documents
from harness.fakes import MemoryStore
from harness.format_1 import unpack
from harness.in_process import command
from harness.records import Cluster
from harness.skills import FACT, TOKEN, cases, manifest
from harness.two_teams import two_teams
from harness.viewing import StaticReport, Viewer, only_result, trial_rows
from skilltrial.documents import worker
from skilltrial.documents.conversion import Converter
from skilltrial.errors import Blocked
from skilltrial.model.records import OutputFile
from skilltrial.reports.viewer import static
from skilltrial.reports.viewer.library import Library
from skilltrial.reports.viewer.loopback import serving
from skilltrial.reports.viewer.names import SkillKey, skill_addresses
from skilltrial.reports.viewer.previews import preview_of
from skilltrial.store.folder import FolderStore

PAGE = "<script>alert(1)</script>"


def objects_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def give_files(files):
    """Makes every stored trial one that wrote these."""
    for path in Path(".skilltrial").glob("**/executions/*.json"):
        record = json.loads(path.read_bytes())
        record["report"]["files"] = files
        path.write_text(json.dumps(record))


def test_a_skill_has_its_revisions_and_what_changed_between_them(make_skill, options):
    skilltrial.evaluate(skill := make_skill(cases(6), body="Nothing yet."), **options)
    (skill / "SKILL.md").write_text(manifest(body=f"{FACT}\nUse {TOKEN}"))
    skilltrial.evaluate(skill, **options)
    with Viewer() as viewer:
        for source in (viewer, StaticReport()):
            (row,) = source.catalog()["results"]
            new, old = source[row["skillDocument"]]["results"]
            assert (new["id"], new["lift"]["value"], old["lift"]["value"]) == (row["id"], 1, 0)
            changes = source[f"changes/{new['previous']}/{new['id']}"]
            assert (changes["verdict"], changes["scoreChange"]["value"], len(changes["cases"])) == ("better", 1, 6)
            assert changes["files"][0]["diff"].endswith(f"\n-Nothing yet.\n+{FACT}\n+Use [redacted]")
        assert viewer[viewer[row["skillDocument"]]["results"][1]["document"]]["result"]["pairs"] == 6
    assert not any(name.startswith("changes/") for name in StaticReport("--share").documents)


def test_the_viewer_follows_a_store_from_before_its_first_run(make_skill, options):
    skilltrial.evaluate(make_skill(cases(3)), **options)
    objects, store = objects_in(".skilltrial"), MemoryStore()
    last = [key for key in objects if "/results/" in key or ("/grades/" in key and "-without." in key)]
    with Viewer(store=store) as viewer:
        assert viewer.catalog()["results"] == []
        store.objects |= {key: data for key, data in objects.items() if key not in last}
        (row,) = viewer.catalog(lambda catalog: catalog["results"])["results"]
        assert (row["phase"], row["pairs"]) == ("Unfinished", 0)
        assert trial_rows(viewer[row["document"]])["0", "without"]["status"] == "ungraded"
        store.objects |= objects
        assert trial_rows(viewer[row["document"]])["0", "without"]["score"] == 0
        (row,) = viewer.catalog(lambda catalog: catalog["results"][0]["phase"] == "Complete")["results"]
        assert row["pairs"] == viewer[row["skillDocument"]]["results"][0]["pairs"] == 3


def test_a_partial_run_is_in_its_skills_history_and_never_replaces_the_full_one(make_skill, options):
    skilltrial.evaluate(skill := make_skill(cases(3)), **options, case="1")
    with Viewer() as viewer:
        assert [case["id"] for case in only_result(viewer)["cases"]] == ["1"]
        skilltrial.evaluate(skill, **options)
        skilltrial.evaluate(skill, **options, case="2", arm="with")
        (row,) = viewer.catalog(lambda catalog: catalog["results"][0]["pairs"] == 3)["results"]
        rows = viewer[row["skillDocument"]]["results"]
        assert [(each["verdict"] == "partial", each["id"] == row["id"]) for each in rows] == [
            (True, False),
            (False, True),
            (True, False),
        ]
        assert viewer[trial_rows(viewer[rows[0]["document"]])["2", "with"]["document"]]["score"] == 1
        assert viewer[rows[0]["document"]]["cases"][0]["score"] == {"with": 1}


async def test_a_large_catalog_first_reads_no_grade_and_is_then_computed_from_them(make_skill, options, monkeypatch):
    monkeypatch.setattr("skilltrial.reports.viewer.library.FEW_SKILLS", 0)
    await skilltrial.evaluate_async(make_skill(cases(2)), **options)
    (state,) = Path(".skilltrial").glob("**/results/*.json")
    state.write_text(state.read_text().replace('"pairs":2', '"pairs":77'))
    library = Library(MemoryStore(objects_in(".skilltrial")), "memory")

    async def pairs():
        catalog = json.loads((await library.document("catalog")).content)
        return catalog["unreadSkills"], catalog["results"][0]["pairs"]

    assert await pairs() == (1, 77)
    while (found := await pairs())[0]:
        await asyncio.sleep(0)
    assert found == (0, 2)


@pytest.mark.parametrize(("name", "store"), [("local", ".skilltrial"), ("cluster", "results")])
def test_a_store_of_format_1_shows_whole(name, store, tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(name, tmp_path))
    reported = command("report", "--json", "--store", store, "--transcripts", 0).json["evaluations"]
    with Viewer(store) as viewer:
        rows = viewer.catalog()["results"]
        assert sorted((row["run"], row["pairs"]) for row in rows) == sorted(
            (each["run"], result["pairs"]) for each in reported for result in each["results"]
        )
        runs = {row["run"] for skill in {row["skillDocument"] for row in rows} for row in viewer[skill]["results"]}
        assert runs == {run["run"] for run in command("report", "--list", "--json", "--store", store).json["runs"]}
        for row in rows:
            for trial in list(trial_rows(viewer[row["document"]]).values())[:2]:
                assert viewer[trial["document"]]["status"] == trial["status"]


def test_files_have_previews_and_downloads_without_secrets(make_skill, options):
    skilltrial.evaluate(make_skill(cases(1)), **options)
    made = {"memo.docx": documents.word("Dues rise"), "a.html": PAGE, "k.txt": TOKEN, "t.csv": 'a,"b,c"\n'}
    give_files([*(documents.produced(*each) for each in made.items()), {"path": "huge.bin", "size": 10**9}])
    with Viewer() as viewer:
        for source in (viewer, StaticReport()):
            *files, huge = source[trial_rows(only_result(source))["0", "with"]["document"]]["files"]
            memo, page, key, table = (source[file["preview"]] for file in files)
            assert [(block["kind"], block.get("rows") or block["text"]) for block in memo["blocks"]] == [
                ("heading", "Memo"),
                ("paragraph", "Dues rise"),
                ("table", [["Berths", "12"]]),
                ("section", "Header"),
                ("paragraph", "Harbour office"),
            ]
            assert (page["kind"], key["text"], table["blocks"][0]["rows"]) == ("html", "[redacted]", [["a", "b,c"]])
            assert [source.content(files[n]["download"]) for n in (0, 2)] == [made["memo.docx"], b"[redacted]"]
            assert huge == {"path": "huge.bin", "size": 10**9, "isKept": False}


def test_a_report_leaves_out_the_files_that_cannot_lose_their_secrets(make_skill, options):
    skilltrial.evaluate(make_skill(cases(1)), **options)
    secret = {
        "memo.docx": documents.word(f"The key is {TOKEN}"),
        "memo.pdf": documents.pdf(f"The key is {TOKEN}"),
        "wide.txt": f"key {TOKEN}".encode("utf-16"),
        "data.db": b"\xff\0 " + TOKEN.encode() + b" \0",
        "all.tar.gz": gzip.compress(TOKEN.encode()),
    }
    give_files([documents.produced(*each) for each in (secret | {"clean.db": b"\xff\0\1"}).items()])

    def files_of(source):
        return source[trial_rows(only_result(source))["0", "with"]["document"]]["files"]

    assert [file["path"] for file in files_of(StaticReport()) if {"preview", "download"} & set(file)] == ["clean.db"]
    with Viewer() as viewer:
        memo, *_ = files_of(viewer)
        assert viewer[memo["preview"]]["blocks"][1]["text"] == "The key is [redacted]"
        assert viewer.content(memo["download"]) == secret["memo.docx"]


def test_a_workspace_has_the_produced_files_whatever_their_names(make_skill, options, tmp_path):
    skilltrial.evaluate(skill := make_skill(cases(1)), **options)
    made = {"memo.docx": documents.word("Dues"), "../../up.txt": TOKEN, "response.txt": "x", "a/SKILL.md": manifest()}
    give_files([documents.produced(*each) for each in made.items()])
    done = command("report", "--format", "agentskills", "--output", workspace := tmp_path / "skills/workspace")
    outputs = objects_in(workspace / "iteration-1/eval-0/with_skill/outputs")
    assert (outputs["memo.docx"], outputs["._/._/up.txt"]) == (made["memo.docx"], b"[redacted]")
    assert outputs["response.txt"].decode() == FACT
    assert "response.txt is left out" in done.stderr
    assert [result.skill for result in skilltrial.evaluate(skill.parent, **options).results] == ["demo"]


@pytest.mark.parametrize(
    ("records", "content", "cause"),
    [("plans", "{", "its plan is damaged"), ("results", '{"format": 99}', "from a newer skilltrial")],
)
def test_a_skill_that_cannot_be_read_says_why_and_hides_no_other(make_skill, options, records, content, cause):
    skilltrial.evaluate(*(make_skill(cases(1), name) for name in ("broken", "sound")), **options)
    for path in Path(".skilltrial").glob(f"trials/*/broken/*/{records}/*.json"):
        path.write_text(content)
    with Viewer() as viewer:
        broken, sound = viewer.catalog()["results"]
        assert (broken["phase"], sound["pairs"]) == ("Failed", 1)
        assert viewer[broken["skillDocument"]]["results"] == []
        assert cause in viewer[broken["document"]]["notices"][0]["causes"][0]


def test_a_static_report_stays_within_its_size_and_keeps_transcripts_before_files(make_skill, options, monkeypatch):
    skilltrial.evaluate(make_skill(cases(2)), **options)
    give_files([documents.produced("noise.bin", random.Random(0).randbytes(20_000)), documents.produced("a.txt", "a")])
    monkeypatch.setattr(static, "MAX_PACKED_BYTES", 10_000)
    report = StaticReport()
    trials = [report[trial["document"]] for trial in trial_rows(only_result(report)).values()]
    assert [["download" in file for file in trial["files"]] for trial in trials] == [[False, True]] * 4


def blocks_of(kind, data):
    module, function = worker.READERS[kind]
    content = worker.convert(getattr(importlib.import_module(f"skilltrial.documents.{module}"), function), data)
    return [block.get("rows") or block["text"] for block in content.blocks]


def test_sheets_slides_pages_pictures_and_archives_are_previewed():
    assert blocks_of("excel-preview", documents.excel("Berth")) == [
        "Dues",
        [["Berth"], ["1200"], ["34"], ["=SUM(A2:A3)"], ["3%"]],
    ]
    slide = blocks_of("powerpoint-preview", documents.powerpoint("Ships came"))
    assert slide[:2] == ["Slide 1", "Review"]
    for block in ("Ships came", [["", "North", "South"], ["Ships", "7", "9"]], "Speaker notes: Speak slowly"):
        assert block in slide
    assert blocks_of("pdf-preview", documents.pdf("Two pages", pages=2)) == ["Page 1", "page 1", "Page 2", "page 2"]
    assert blocks_of("zip-preview", documents.zipped({"a/b.txt": "abc"})) == ["a/b.txt (3 bytes)"]


async def test_a_picture_is_encoded_anew_and_a_damaged_file_says_so():
    files = {"a.png": documents.picture("red") + PAGE.encode(), "b.docx": b"\0 no zip"}
    picture, damaged = await asyncio.gather(
        *(preview_of(Converter(), OutputFile(**documents.produced(*each))) for each in files.items())
    )
    assert picture.blocks[0].source.startswith("data:image/jpeg;base64,/9j/")
    assert (damaged.kind, damaged.note.partition(":")[0]) == ("none", "It is damaged")


@given(st.lists(st.builds(SkillKey, st.sampled_from(["a", "b"]), st.sampled_from(["x", "y"]), st.sampled_from("pqr"))))
def test_different_skills_have_different_addresses_whatever_their_order(skills):
    addresses = dict(zip(skills, skill_addresses(skills), strict=True))
    assert len(set(addresses.values())) == len(addresses)
    assert addresses == dict(zip(skills[::-1], skill_addresses(skills[::-1]), strict=True))


async def test_only_the_page_with_the_secret_address_can_read_the_viewer(make_skill, options, tmp_path):
    await skilltrial.evaluate_async(make_skill(cases(1)), **options)
    give_files([documents.produced('../a "b"\r\n.html', PAGE)])
    library = Library(FolderStore(tmp_path / ".skilltrial"), ".skilltrial")
    async with serving(library, 0) as url, aiohttp.ClientSession() as session:

        async def get(address, **headers):
            async with session.get(address, headers={k.replace("_", "-"): v for k, v in headers.items()}) as response:
                assert response.headers["X-Frame-Options"] == "DENY"
                assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
                assert "Access-Control-Allow-Origin" not in response.headers
                return response.status, response.headers, await response.read()

        origin, catalog = url.rsplit("/", 2)[0], f"{url}data/catalog"
        assert origin.startswith("http://127.0.0.1:")
        assert "default-src 'none'" in (await get(url))[1]["Content-Security-Policy"]
        _, headers, body = await get(catalog, Host="localhost:8000", Sec_Fetch_Site="same-origin")
        assert (await get(catalog, If_None_Match=headers["ETag"]))[0] == 304
        refused = [
            await get(f"{origin}/"),
            await get(f"{origin}/guess/data/catalog"),
            await get(catalog, Host="rebound.example"),
            await get(catalog, Host="localhost.example:80"),
            await get(catalog, Sec_Fetch_Site="cross-site"),
            await get(catalog, Sec_Fetch_Site="same-site"),
            await get(catalog, Origin="https://other.example"),
        ]
        assert [status for status, *_ in refused] == [404, *[403] * 6]
        result = json.loads(body)["results"][0]["id"]
        _, headers, body = await get(f"{url}data/files/{result}/0-1-with/0")
        assert (body.decode(), headers["Content-Type"]) == (PAGE, "application/octet-stream")
        assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%20%22b%22%0D%0A.html"
        assert "sandbox" in headers["Content-Security-Policy"]
        absent = (
            "index",
            "%2e%2e%2fstore.json",
            "results/00000000-0",
            f"trials/{result}/9-1-with",
            f"results/{result}1",
        )
        assert [(await get(f"{url}data/{name}"))[0] for name in absent] == [404] * 5


async def test_a_store_that_is_down_is_named_and_the_viewer_goes_on_when_it_is_back():
    store = MemoryStore()
    async with serving(Library(store, "memory"), 0) as url, aiohttp.ClientSession() as session:
        for store.is_down, status, field in ((True, 503, "error"), (False, 200, "results")):
            async with session.get(f"{url}data/catalog") as response:
                assert (response.status, field in await response.json()) == (status, True)


def test_the_command_in_a_sweeps_report_finds_its_run_with_only_a_kubeconfig(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    objects, statuses = two_teams()
    report = StaticReport(text=objects[statuses["nightly"]["report"].removeprefix("s3://skilltrial/results/")].decode())
    row = next(row for row in report.catalog()["results"] if row["pairs"])
    _, name, *arguments = shlex.split(report[row["document"]]["casesNotice"]["command"])
    shown = []

    @contextlib.asynccontextmanager
    async def read_and_stop(library, _port):
        shown.extend(json.loads((await library.document("catalog")).content)["results"])
        shown.append(json.loads((await library.document(f"trials/{row['id']}/0-1-with")).content))
        raise Blocked("the test has seen enough")
        yield

    monkeypatch.setattr("skilltrial_cli.commands.view.serving", read_and_stop)
    with Cluster(MemoryStore(objects)).serving(monkeypatch) as cluster:
        cluster.grant("team")
        assert "seen enough" in command(name, *arguments).stderr
    *rows, trial = shown
    assert ([each["id"] for each in rows], trial["status"]) == ([row["id"]], "graded")
