"""The JSON of the gateway's control port. An upgrade mixes operators and replicas of two releases."""

from harness.replicas import STORE_URL, ReplicaCluster

BUDGET = {"account": "spend", "usd": 5, "openingUsd": 2, "period": None}
TOKEN_REQUEST = {
    "key": "trial",
    "trial": {"case": "c", "agent": {"name": "chat"}, "attempt": 1, "arm": "with"},
    "model": "m",
    "timeoutSeconds": 60,
    "tokens": 1000,
    "budgets": [BUDGET],
    "job": {"agent": "chat", "timeoutSeconds": 60, "workdir": "/w"},
}


async def test_every_method_takes_the_released_keys(model, monkeypatch, tmp_path):
    async with ReplicaCluster(model.url, monkeypatch).running(tmp_path, replicas=1) as cluster:
        (pod,) = cluster.pods

        async def call(method, **arguments):
            url, headers = f"http://{pod.address}:8082/{method}", {"Authorization": "Bearer secret"}
            async with cluster.http.post(url, json=arguments, headers=headers) as response:
                assert response.status == 200, method
                return await response.json()

        assert (await call("price", model="m"))["output"] == 15
        assert await call("set_budget", budget=BUDGET) == 2
        assert pod.replica.service.session(await call("open", grant=TOKEN_REQUEST))
        state = await call("sync", sync={"store": STORE_URL, "isFirst": True, "ofALaterRelease": 1})
        assert (state["keys"], state["isDraining"]) == (["trial"], False)
        closed = await call("close", key="trial", ending={"message": "no node", "fault": None})
        assert closed["fault"]["message"] == "no node"
        assert closed["spent"] == {"spend": 2}
        assert await call("wait", key="trial") is None
        assert await call("release_budget", account="spend") is None
