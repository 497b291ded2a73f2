"""The chart's records service and viewer. The cluster tests install both."""

import json

import pytest

from harness.chart import ONE_MODEL, helm_template, render
from skilltrial_records.settings import VARIABLE, Settings, ViewerSettings

VIEWER = {"viewer": {"url": "https://skills.test/team/", "proxySecret": "proxy"}}


def variables_of(documents, name):
    (container,) = documents["Deployment", name]["spec"]["template"]["spec"]["containers"]
    return {variable["name"]: variable.get("value") for variable in container["env"]}


def test_the_viewer_has_no_key_to_the_store_and_can_only_read():
    documents, installation = render(VIEWER | {"tls": {"secretName": "tls"}})
    assert installation.viewer_url == "https://skills.test/team"
    assert "SKILLTRIAL_TLS" in variables_of(documents, "st-viewer")
    assert "st-internal" not in json.dumps(documents["Deployment", "st-viewer"])
    bindings = [each for each in documents.values() if "st-viewer" in json.dumps(each.get("subjects"))]
    rules = [rule for each in bindings for rule in documents["ClusterRole", each["roleRef"]["name"]]["rules"]]
    assert {(kind, verb) for rule in rules for kind in rule["resources"] for verb in rule["verbs"]} == {
        *((kind, "get") for kind in ("skillevaluations", "skillsweeps", "skillrecords")),
        ("subjectaccessreviews", "create"),
    }


def test_a_release_for_some_namespaces_holds_nothing_cluster_wide_and_has_a_group_of_its_own():
    values = {"watchNamespaces": ["a"], "installCrds": False, "sandbox": {"createNamespace": False}}
    documents, installation = render(VIEWER | values)
    assert [key for key, document in documents.items() if not document["metadata"].get("namespace")] == []
    viewer = ViewerSettings.model_validate_json(variables_of(documents, "st-viewer")[VARIABLE])
    records = Settings.model_validate_json(variables_of(documents, "st-records")[VARIABLE])
    assert viewer.group == records.group == "st.default.records.skilltrial.dev"
    assert installation.records_api == f"v1alpha1.{records.group}"
    assert viewer.watch_namespaces == records.watch_namespaces == ["a"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"viewer": {"url": "https://skills.test"}}, "viewer.url needs viewer.proxySecret"),
        (VIEWER | {"records": {"enabled": False}}, "viewer.url needs records.enabled"),
    ],
)
def test_a_viewer_that_could_not_work_is_refused(values, cause):
    assert cause in helm_template(ONE_MODEL | values).stderr
