"""The stores that the first release wrote, and what it said about them."""

import gzip
import json
import tarfile
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "fixtures/format-1"
# Two runs stopped with more attempts at one case than at another. Cases now count equally, which widens an interval.
REVISED_LIFTS = {(1, 0.4, 1): {"low": 0.393877551}, (-1, -1, -0.266666667): {"high": -0.25483871}}


def _revised(document):
    is_lift = document.keys() == {"value", "low", "high"}
    return document | REVISED_LIFTS.get(tuple(document.values()), {}) if is_lift else document


EXPECTED = json.loads(gzip.decompress((FOLDER / "expected.json.gz").read_bytes()), object_hook=_revised)
# A result may gain fields, and its wording may change. Its figures may not.
IN_WORDS = {"problems", "toSettle"}
NEW_FIELDS = {
    "agentVersion",
    "judgeVersion",
    "caveat",
    "look",
    "recall",
    "blessedCases",
    "blessedJudgeVersion",
    "suspectCases",
}
NEW_DETAILS = {"losingCases", "losingCaseCount"}


def unpack(name, folder):
    with tarfile.open(FOLDER / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def figures(results):
    def without(document, names):
        return document and {name: value for name, value in document.items() if name not in names}

    kept = [without(result, IN_WORDS | NEW_FIELDS) for result in results]
    for each in (each for each in kept if each.get("failedTries")):
        each["failedTries"] = [without(tries, {"costUsd"}) for tries in each["failedTries"]]
    dropped = IN_WORDS | NEW_DETAILS
    return [each | {"details": without(each["details"], dropped)} if "details" in each else each for each in kept]


def figures_of_report(report):
    evaluations = [(each["skill"], each["phase"], figures(each["results"])) for each in report["evaluations"]]
    return {
        "evaluations": sorted(evaluations, key=repr),
        "costUsd": report["costUsd"],
        "ranking": figures(report["ranking"]),
    }
