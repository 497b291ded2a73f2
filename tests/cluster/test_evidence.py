"""A member of one team, with the role edit and a kubeconfig alone, reads its evidence and none of another team's."""

import json
import subprocess
from urllib.parse import urlencode

from playwright.sync_api import expect

from harness.browser import chromium
from harness.cluster import eventually
from harness.local import COMMAND
from harness.members import Member
from harness.release import SYSTEM, TRIALS, resource
from harness.sign_in import sign_in, sign_in_proxy
from harness.skills import FACT, cases, catalog, skill_files, write_files
from skilltrial.store.cluster.protocol import API_GROUP, Query, resource_path, unpack_answers

RIVALS_FACT = "FACT the merger closes on Tuesday"
ANSWER = FACT.removeprefix("FACT ")
PATIENCE_MS = 90_000


def test_an_editor_reads_a_transcript_and_is_refused_another_teams_by_every_route(release, new_team, tmp_path):
    team, rival = new_team(), new_team("rival")
    files = catalog({"merger": (cases(1), RIVALS_FACT)})
    rival.cluster.apply(
        resource("ConfigMap", "all", rival.namespace, data={k.replace("/", "__"): text for k, text in files.items()})
    )
    sweep = rival.sweep("all", {"configMap": {"name": "all"}})
    alice = Member(team, tmp_path).bind("--clusterrole=edit")

    submit_and_read(alice)
    rivals_report, (rivals,) = rival.wait(sweep)["report"], rival.evaluations()
    assert RIVALS_FACT in json.dumps(release.records(rivals["status"]["trialStore"] + "/executions"))
    be_refused_by_commands(alice, rivals, rivals_report)
    be_refused_by_the_api(alice, rivals, rivals_report)
    with release.cluster.on_its_network(), chromium() as browser:
        read_with_view(alice, browser.new_page())
        with sign_in_proxy(release, ["alice"], tmp_path) as past_the_proxy:
            read_behind_the_proxy(alice, browser.new_page(), rivals, past_the_proxy)


def submit_and_read(alice):
    unmet = {"type": "contains_phrase", "phrase": "a tide table"}
    write_files(alice.folder / "demo", skill_files(cases(1, assertions=[unmet])))
    flags = ["--agent=chat", "--model=scripted", "--attempts=1", "--name=calculator"]
    submitted = alice.command("submit", "demo", *flags, "--output=out.json")
    assert submitted.returncode == 0
    (evaluation,) = json.loads((alice.folder / "out.json").read_text())["evaluations"]
    assert ANSWER in json.dumps(evaluation["trials"])
    (advice,) = (line for line in submitted.stderr.splitlines() if line.startswith("Read what happened"))
    shown, bill, doctor = alice.commands(
        advice.partition("skilltrial ")[2].split(),
        ["spend", "--json", "-n", alice.team.namespace],
        ["doctor", "--json", "-n", alice.team.namespace],
    )
    assert ANSWER in shown.stdout
    assert "a tide table" in shown.stdout
    assert bill.json["total"]["spentUsd"] > 0
    assert {row["namespace"] for row in bill.json["rows"]} == {alice.team.namespace}
    statuses = {check["name"]: check["status"] for check in doctor.json["checks"]}
    assert (statuses["cluster"], statuses["records"]) == ("ok", "ok")


def be_refused_by_commands(alice, rivals, rivals_report):
    namespace = rivals["metadata"]["namespace"]
    name = f"{namespace}/{rivals['metadata']['name']}"
    for done in alice.commands(
        ["show", name, "--case=0"],
        ["report", rivals["status"]["store"], "--json"],
        ["report", rivals_report, "--json"],
        ["view", "--no-open", "-n", namespace],
        ["compare", f"{alice.team.namespace}/calculator", name],
        ["spend", "-n", namespace],
        ["spend", "-n", "*"],
    ):
        assert (done.returncode, done.stdout) == (3, "")
        assert "may not read these records" in done.stderr


def be_refused_by_the_api(alice, rivals, rivals_report):
    def key_of(place):
        return place.removeprefix("s3://skilltrial/results/")

    def ask(namespace, *queries):
        path = f"{resource_path(API_GROUP, namespace)}/objects?{urlencode([('q', str(each)) for each in queries])}"
        return alice.run("kubectl", "get", f"--raw={path}")

    namespace, own, theirs = rivals["metadata"]["namespace"], alice.team.status("calculator"), rivals["status"]
    own_plan, their_plan = (f"{key_of(status['store'])}/plans/pinned.json" for status in (own, theirs))
    own_skill, their_skill = (f"archives/{status['skill']['digest']}.tar" for status in (own, theirs))
    of_rival = [
        Query("read", their_plan),
        Query("read", key_of(rivals_report)),
        Query("read", their_skill, their_plan),
        Query("keys", key_of(theirs["trialStore"])),
        Query("keys", f"ledger/{namespace}"),
    ]
    path = f"{resource_path(API_GROUP, namespace)}/objects?"
    for query in of_rival:  # An administrator gets each, so none of the refusals below is for a mistyped key.
        assert not alice.team.kubectl("get", f"--raw={path}{urlencode({'q': str(query)})}").startswith(("-1", "0\n"))
    for elsewhere in (namespace, "*"):
        assert "may not read these records" in ask(elsewhere, *of_rival).stderr
    by_other_ways = [
        Query("read", their_skill, own_plan),
        Query("keys", "archives"),
        Query("read", their_plan.replace(namespace, f"{alice.team.namespace}/../{namespace}")),
    ]
    assert not any(unpack_answers(ask(alice.team.namespace, *of_rival, *by_other_ways).stdout.encode()))
    assert FACT in ask(alice.team.namespace, Query("read", own_skill, own_plan)).stdout
    for what, where in (("pods/log", TRIALS), ("secrets", SYSTEM), ("services/proxy", SYSTEM)):
        kind, _, part = what.partition("/")
        assert alice.run("kubectl", "auth", "can-i", "get", kind, f"--subresource={part}", "-n", where).stdout == "no\n"


def read_the_transcript(page):
    page.goto(f"{page.url.partition('#')[0]}#/skill/demo/case/0")
    answer = page.get_by_role("region", name="With the skill").locator(".part-answer")
    expect(answer).to_contain_text(ANSWER, timeout=PATIENCE_MS)


def read_with_view(alice, page):
    (scratch := alice.folder / "tmp").mkdir()
    command = [*alice.prefix, f"TMPDIR={scratch}", COMMAND, "view", "--no-open", "-n", alice.team.namespace]
    with alice.team.cluster.background(*command, output=subprocess.PIPE) as process:
        page.goto(process.stdout.readline().decode().strip())
        read_the_transcript(page)
        page.close()
        assert list(scratch.glob("*/socket"))
    eventually(lambda: not list(scratch.iterdir()))  # It was killed, and its kubectl proxy has gone with it.


def read_behind_the_proxy(alice, page, rivals, past_the_proxy):
    own, theirs = alice.team.status("calculator")["viewer"], rivals["status"]["viewer"]
    home, namespace = own.rsplit("/", 3)[0], rivals["metadata"]["namespace"]
    sign_in(page, f"{home}/", "alice")
    expect(page.get_by_role("link")).to_have_text([alice.team.namespace], timeout=PATIENCE_MS)
    page.goto(own)
    read_the_transcript(page)

    (result,) = page.request.get(f"{own}data/catalog").json()["results"]
    as_bob = {"X-Forwarded-User": "bob"}
    alice.team.cluster.kubectl("create", "rolebinding", "bob", "--clusterrole=view", "--user=bob", "-n", namespace)
    for address in (theirs, f"{theirs}data/catalog", f"{home}/{namespace}/", f"{home}/{namespace}/all/"):
        refused = page.request.get(address, headers=as_bob)
        assert (refused.status, refused.text().startswith("alice may not read")) == (403, True)
    assert page.request.get(theirs.replace(home, past_the_proxy), headers=as_bob).status == 403
    assert page.request.get(f"{home}/{alice.team.namespace}/absent/data/{result['document']}").status == 404
