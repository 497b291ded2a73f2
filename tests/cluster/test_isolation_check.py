"""The runner's check of its NetworkPolicy, where other policies are in force too."""

import pytest

from harness.release import NAME, SYSTEM
from harness.skills import cases, skill_files


def test_a_default_deny_policy_around_the_gateway_does_not_hide_that_egress_is_open(release, team):
    cluster = release.cluster
    if not cluster.is_nested:
        pytest.skip("nftables stands in for the policies on the nested cluster's own node")
    rules = cluster.get("networkpolicy", f"{NAME}-gateway", "-n", SYSTEM)["spec"]["ingress"]
    ports = [port["port"] for rule in rules if "namespaceSelector" in rule["from"][0] for port in rule["ports"]]
    with release.without_policy():
        cluster.enforce_policy(ports)  # Only the gateway's own ingress policy now decides what a trial reaches there.
        team.submit("open-egress", skill_files(cases(1)))
        assert team.failure("open-egress")["reason"] == "NotIsolated"
