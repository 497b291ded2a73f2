"""The faults that a run on the nested cluster must survive."""

import contextlib
import json
import time

from harness.cluster import eventually
from harness.evaluations import Team
from harness.release import NAME, STAND_INS, SYSTEM, TRIALS, resource
from harness.skills import cases, skill_files
from skilltrial.cluster.kinds import RETRY
from skilltrial.cluster.tokens import gateway_host_of
from skilltrial_operator.pods.spec import token_of

END_PODS = {"kill_trial_containers", "delete_trial_pods", "evict_trial_pods"}
# These may cut trials short. No other fault may make an agent run twice.
DESTRUCTIVE = {*END_PODS, "kill_the_gateway", "model_answers_401", "model_sends_half", "model_sends_malformed_json"}


def evict(cluster, pod):
    """As a drain does, it asks again while a disruption budget refuses."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    eviction = json.dumps(resource("Eviction", name, namespace) | {"apiVersion": "policy/v1"})
    command = ["kubectl", "create", "--raw", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", "--filename=-"]
    eventually(lambda: cluster.run(*command, stdin=eviction, check=False).returncode == 0, every=1)


def serving_replicas(release):
    """Both of the gateway's, once they are ready. Others may still be draining."""
    release.cluster.kubectl("rollout", "status", "-n", SYSTEM, f"deploy/{NAME}-gateway")
    return [pod for pod in release.pods("gateway") if "deletionTimestamp" not in pod["metadata"]]


def is_served_by(trial_pod, replica):
    return gateway_host_of(token_of(trial_pod)) == replica["status"].get("podIP")


def restart_api_server(cluster, seconds_away):
    """Returns when it is ready again."""
    (away := cluster.state / "kube-apiserver.away").touch()
    try:
        cluster.run_on_node("kill", "-KILL", (cluster.state / "kube-apiserver.pid").read_text().strip())
        time.sleep(seconds_away)
    finally:
        away.unlink()
    eventually(lambda: cluster.kubectl("get", "--raw", "/readyz", check=False) == "ok")


def seconds_to_start_a_pod(cluster):
    began, container = time.monotonic(), {"name": "plain", "image": cluster.image, "command": ["true"]}
    cluster.apply(resource("Pod", "plain", "default", spec={"containers": [container], "restartPolicy": "Never"}))
    eventually(lambda: cluster.get("pod", "plain", "-n", "default")["status"]["phase"] != "Pending", 300, every=1)
    seconds = time.monotonic() - began
    cluster.kubectl("delete", "pod", "plain", "-n", "default", "--grace-period=0", "--force")
    return seconds


class Faults:
    """Each public method is one fault, and returns when its cause is gone."""

    def __init__(self, release, team, name, seconds):
        self._release, self._cluster, self._team, self._name = release, release.cluster, team, name
        self._seconds = seconds

    def kill_the_operator(self):
        def state():
            return self._release.pods("operator")[0]["status"]["containerStatuses"][0]

        with self._pods_in_mid_call():
            restarts = state()["restartCount"]
            self._release.kill("operator")
            eventually(lambda: (now := state())["restartCount"] > restarts and now["ready"])
            time.sleep(3)

    def kill_the_gateway(self):
        """The trials on the other replica go on."""
        replicas = serving_replicas(self._release)
        with self._pods_in_mid_call() as pods:
            killed = next(each for each in replicas if is_served_by(pods[0], each))
            spared = {pod["metadata"]["uid"] for pod in pods if not is_served_by(pod, killed)}
            assert self._cluster.signal(killed, "KILL")
            eventually(lambda: pods[0]["metadata"]["uid"] not in self._trial_pod_uids())
            assert spared <= self._trial_pod_uids()

    def evict_a_gateway_replica(self):
        replicas = serving_replicas(self._release)
        with self._pods_in_mid_call() as pods:
            evict(self._cluster, next(each for each in replicas if is_served_by(pods[0], each)))

    def kill_the_ray_head(self):
        self._release.kill("judge")

    def kill_a_ray_replica(self):
        self._kill_in_ray("ray::ServeRepli")

    def kill_rays_control_store(self):
        self._kill_in_ray("gcs_server")

    def kill_trial_containers(self):
        with self._pods_in_mid_call() as pods:
            assert [pod for pod in pods if self._cluster.signal(pod, "KILL")]

    def delete_trial_pods(self):
        with self._pods_in_mid_call() as pods:
            self._cluster.kubectl(
                "delete", "pods", *(pod["metadata"]["name"] for pod in pods), "-n", TRIALS, "--wait=false"
            )

    def evict_trial_pods(self):
        with self._pods_in_mid_call() as pods:
            for pod in pods:
                evict(self._cluster, pod)

    def fill_the_quota(self):
        self._cluster.apply(resource("ResourceQuota", "full", TRIALS, spec={"hard": {"pods": "0"}}))
        time.sleep(self._seconds)
        self._cluster.kubectl("delete", "resourcequota", "full", "-n", TRIALS)

    def run_two_operators(self):
        with self._second_operator():
            time.sleep(self._seconds / 2)
            paths = (f"{SYSTEM}/pods/{pod['metadata']['name']}:9090" for pod in self._release.pods("operator"))
            metrics = [self._cluster.kubectl("get", "--raw", f"/api/v1/namespaces/{p}/proxy/metrics") for p in paths]
            assert sorted("skilltrial_trials{" in text for text in metrics) == [False, True], "both follow the run"

    def freeze_the_leader(self):
        with self._second_operator() as leader:
            self._cluster.signal(leader, "STOP")
            try:
                eventually(lambda: self._leader() != leader["metadata"]["name"], seconds=30)
                time.sleep(5)
            finally:
                self._cluster.signal(leader, "CONT")
            time.sleep(5)

    def take_away_s3(self):
        with self._unreachable(self._release.pods("s3")[0], 9000):
            self._release.kill("s3")
            time.sleep(self._seconds * 1.25)  # in the long form, longer than a runner waits

    def take_away_the_model(self):
        with self._unreachable(self._cluster.get("pod", "servers", "-n", STAND_INS), 8000):
            time.sleep(self._seconds)

    def take_away_the_api_server(self):
        operators = ["pgrep", "-f", "^/opt/skilltrial/operator/"]
        before = self._cluster.run_on_node(*operators).stdout
        self._restart_api_server(self._seconds)
        # The scheduler and the kubelet back off, and the node may count as NotReady. No pod starts until they are back.
        print(f"a plain pod started {seconds_to_start_a_pod(self._cluster):.0f} s after the API server's return")
        assert self._cluster.run_on_node(*operators, check=False).stdout == before, "the operator did not sit it out"

    def expire_the_watch(self):
        """A new API server cannot resume an old watch, so the operator never hears of a deletion."""
        other = Team(self._cluster, "default")
        other.submit("unseen", skill_files(cases(1)), agents=[{"name": "command:sleep 6001"}])
        eventually(other.pods)
        (operator,) = self._release.pods("operator")
        self._cluster.signal(operator, "STOP")
        try:
            self._restart_api_server(0)
            other.kubectl("delete", "skillevaluation", "unseen")
            self._restart_api_server(0)
        finally:
            self._cluster.signal(operator, "CONT")
        eventually(lambda: not other.pods(), seconds=80)

    def model_answers_401(self):
        """It stops the evaluation, which a person then resumes."""
        with self._failing_model("401"):
            assert "answered 401" in self._team.wait(self._name, "Failed")["message"]
        self._team.kubectl("annotate", "--overwrite", "skillevaluation", self._name, f"{RETRY}={time.time()}")
        self._team.until(self._name, lambda status: status["phase"] != "Failed")

    def model_answers_429(self):
        self._fail_model("429")

    def model_answers_500(self):
        self._fail_model("500")

    def model_sends_half(self):
        self._fail_model("half")

    def model_sends_malformed_json(self):
        self._fail_model("malformed")

    def model_is_silent(self):
        self._fail_model("silent")

    def _fail_model(self, how):
        with self._failing_model(how):
            before = self._release.model_totals()["requests"]
            time.sleep(self._seconds / 3)
            eventually(lambda: self._release.model_totals()["requests"] > before)

    @contextlib.contextmanager
    def _failing_model(self, how):
        self._release.ask_model(f"failing/{how}")
        try:
            yield
        finally:
            self._release.ask_model("failing/no")

    @contextlib.contextmanager
    def _unreachable(self, pod, port):
        rule = f"ip daddr {pod['status']['podIP']} tcp dport {port} reject with tcp reset"
        table = f"table inet away {{\nchain c {{\ntype filter hook forward priority -2\n{rule}\n}}\n}}\n"
        self._cluster.run("nft", "--file", "-", stdin=table)
        try:
            yield
        finally:
            self._cluster.run("nft", "delete", "table", "inet", "away")

    def _restart_api_server(self, seconds):
        restart_api_server(self._cluster, seconds + 0.5)

    @contextlib.contextmanager
    def _second_operator(self):
        """As in a rollout: the first one is then ended."""
        (first,), deployment = self._release.pods("operator"), ["-n", SYSTEM, f"deploy/{NAME}-operator"]
        self._cluster.kubectl("scale", *deployment, "--replicas=2")
        try:
            self._cluster.kubectl("rollout", "status", *deployment)
            yield first
        finally:
            cheapest = "controller.kubernetes.io/pod-deletion-cost=-1"
            self._cluster.kubectl("annotate", "pod", "-n", SYSTEM, first["metadata"]["name"], cheapest)
            self._cluster.kubectl("scale", *deployment, "--replicas=1")
            eventually(lambda: len(self._release.pods("operator")) == 1)

    def _trial_pod_uids(self):
        return {pod["metadata"]["uid"] for pod in self._team.pods()}

    def _leader(self):
        return self._cluster.get("lease", "skilltrial-operator", "-n", TRIALS)["spec"].get("holderIdentity")

    def _kill_in_ray(self, program):
        script = f'kill -KILL "$(grep -lsx {program} /proc/[0-9]*/comm | head -n 1 | cut -d / -f 3)"'
        command = ["kubectl", "exec", "-n", SYSTEM, f"deploy/{NAME}-judge", "--", "sh", "-c", script]
        eventually(lambda: self._cluster.run(*command, check=False).returncode == 0)

    @contextlib.contextmanager
    def _pods_in_mid_call(self):
        """A trial is so short that a pod which is listed as running has mostly reported already."""
        selector = f"skilltrial.dev/namespace={self._team.namespace},skilltrial.dev/evaluation={self._name}"
        running = ["pods", "-n", TRIALS, "-l", selector, "--field-selector=status.phase=Running"]
        with self._failing_model("held"):
            time.sleep(2)
            yield eventually(lambda: self._cluster.get(*running)["items"])
            time.sleep(1)


ALL = [name for name in vars(Faults) if not name.startswith("_")]
