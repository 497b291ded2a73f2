import uuid

import pytest

from harness.cluster import eventually, start_cluster
from harness.evaluations import Team, watching_pods
from harness.prometheus import scraping_operator
from harness.release import Release, resource


@pytest.fixture(scope="session")
def cluster():
    with start_cluster() as started:
        yield started


@pytest.fixture(scope="session")
def release(cluster):
    installed = Release(cluster)
    try:
        installed.install()
        yield installed
    finally:
        print(installed.logs())
        installed.uninstall()


@pytest.fixture(scope="session")
def prometheus(release):
    with scraping_operator(release.cluster) as query:
        yield query


@pytest.fixture
def new_team(release):
    teams = []

    def make(prefix="team"):
        teams.append(Team(release.cluster, f"{prefix}-{uuid.uuid4().hex[:8]}"))
        release.cluster.apply(resource("Namespace", teams[-1].namespace))
        return teams[-1]

    yield make
    print(release.logs())
    for team in teams:
        team.kubectl("delete", "skillsweeps,skillevaluations", "--all", "--ignore-not-found")
        eventually(lambda team=team: not team.pods())
        team.kubectl("delete", "namespace", team.namespace, "--wait=false")


@pytest.fixture
def team(new_team):
    return new_team()


@pytest.fixture
def history(release):
    with watching_pods(release.cluster) as watched:
        yield watched
