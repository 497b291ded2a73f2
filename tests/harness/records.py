"""The records service on a thread of the test's process, behind a fake API server that has RBAC's rules."""

import contextlib
import copy
import json
import ssl
from collections import defaultdict
from typing import NamedTuple

import aiohttp
import trustme
from yarl import URL

from harness.local import serving
from skilltrial.errors import Unavailable
from skilltrial.store.cluster import client, connection
from skilltrial.store.cluster.protocol import API_GROUP
from skilltrial_local import cluster_places
from skilltrial_records import front_proxy, rights
from skilltrial_records.api import RecordsApi
from skilltrial_records.permitted import RecordsByRights

BOTH_KINDS = ("skillevaluations", "skillsweeps")
FRONT_PROXY_AUTHORITY, FRONT_PROXY_NAME = trustme.CA(), "front-proxy-client"
AUTHENTICATION = {
    "requestheader-client-ca-file": FRONT_PROXY_AUTHORITY.cert_pem.bytes().decode(),
    "requestheader-allowed-names": json.dumps([FRONT_PROXY_NAME]),
    "requestheader-username-headers": '["X-Remote-User"]',
    "requestheader-group-headers": '["X-Remote-Group"]',
    "requestheader-extra-headers-prefix": '["X-Remote-Extra-"]',
}


class Rule(NamedTuple):
    namespace: str | None  # None is for a ClusterRoleBinding.
    resources: tuple = BOTH_KINDS
    verbs: tuple = ("get", "list", "watch")
    names: tuple = ()

    def allows(self, asked):
        is_here = self.namespace in (None, asked["namespace"]) and asked["group"] == "skilltrial.dev"
        is_named = not self.names or asked["name"] in self.names
        return is_here and is_named and asked["resource"] in self.resources and asked["verb"] in self.verbs


class FakeApiServer:
    """It has the method of the records service's `Kube`."""

    def __init__(self):
        self.rules = defaultdict(list)  # These are filed by user, or by `group:NAME`.
        self.objects = {front_proxy.CONFIG_MAP: {"data": dict(AUTHENTICATION)}}
        self.reviews, self.writes, self.is_down = [], [], False

    async def call(self, method, path, body=None):
        if self.is_down:
            raise Unavailable("the Kubernetes API is unavailable")
        body, path = json.loads(json.dumps(body)), path.partition("?")[0]
        if path == rights.REVIEWS:
            self.reviews.append(spec := body["spec"])
            subjects = [spec["user"], *(f"group:{group}" for group in spec["groups"])]
            rules = [rule for subject in subjects for rule in self.rules[subject]]
            return {"status": {"allowed": any(rule.allows(spec["resourceAttributes"]) for rule in rules)}}
        if method == "GET":
            return copy.deepcopy(self.objects.get(path, {}))
        self.writes.append((method, path))
        if method == "DELETE":
            return self.objects.pop(path, {})
        self.objects[path] = body
        return body


def client_tls(trusted, name=FRONT_PROXY_NAME, authority=FRONT_PROXY_AUTHORITY):
    """That of a caller who trusts this PEM, and has a certificate with this name, if any."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=trusted)
    if name:
        authority.issue_cert("client.test", common_name=name).configure_cert(tls)
    return tls


class Cluster:
    """Commands of this process reach it in place of kubectl's, as `user`."""

    def __init__(self, store, watch_namespaces=()):
        self.store, self.api_server, self.user = store, FakeApiServer(), "alice"
        self.groups, self.paths, self.failures = [API_GROUP], [], []
        self.records = RecordsByRights(store, watch_namespaces)
        self.authorizer = rights.Authorizer(self.api_server)
        self._authority = trustme.CA()
        self.trusted = self._authority.cert_pem.bytes().decode()
        self._tls = client_tls(self.trusted)

    def grant(self, *rule, to="alice", **fields):
        self.api_server.rules[to].append(Rule(*rule, **fields))

    @contextlib.contextmanager
    def serving(self, monkeypatch):
        lists = [[FRONT_PROXY_NAME], ["X-Remote-User"], [], ["X-Remote-Group"], ["X-Remote-Extra-"]]
        proxy = front_proxy.FrontProxy(AUTHENTICATION["requestheader-client-ca-file"], *lists)
        proxy.require_its_certificate(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        self._authority.issue_cert("127.0.0.1").configure_cert(tls)
        monkeypatch.setattr(connection, "Kubectl", lambda context: self)
        monkeypatch.setattr(connection, "KubectlProxy", lambda kubectl: self)
        monkeypatch.setattr(client, "PAUSES", (0, 0))
        monkeypatch.setattr(cluster_places, "Kubectl", lambda context: self)
        api = RecordsApi(self.groups[-1], self.records, self.authorizer, proxy.user_of)
        with serving(api.application(), tls=tls) as url:
            self.url = url.replace("http:", "https:")
            yield self

    def run(self, *arguments, stdin):
        """The review of the user's own rules."""
        own = [rule for rule in self.api_server.rules[self.user] if rule.names]
        rules = [{"apiGroups": ["skilltrial.dev"], "resourceNames": rule.names} for rule in own]
        return json.dumps({"status": {"resourceRules": rules}})

    async def get(self, path, tls=None, headers=()):
        self.paths.append(path)
        if path == "/apis":
            return 200, json.dumps({"groups": [{"name": name} for name in ("apps", *self.groups)]}).encode()
        if self.failures:
            return self.failures.pop(0), b"service unavailable"
        headers = [("X-Remote-User", self.user), ("X-Remote-Group", "system:authenticated"), *headers]
        async with (
            aiohttp.ClientSession() as session,
            session.get(URL(self.url + path, encoded=True), ssl=tls or self._tls, headers=headers) as response,
        ):
            return response.status, await response.read()
