from hypothesis import given
from hypothesis import strategies as st

from skilltrial.engine.admission import MAX_UNJUDGED, Demand, admit
from skilltrial.engine.scopes import Scope, Scopes
from skilltrial.ports import Budget


def scopes_at(level, idle):
    counts = st.just(0) if idle else st.integers(0, 6)
    caps = st.none() if idle else st.none() | st.builds(Budget, account=st.just("a"), usd=st.integers(0, 20))
    fields = dict.fromkeys(("running", "unplaced", "judging", "reserved_usd", "spent"), counts)
    return st.builds(Scope, st.just(level), slots=st.integers(1, 12), budget=caps, **fields)


@st.composite
def demands(draw, idle=False):
    cluster = draw(scopes_at("cluster", idle))
    namespaces = st.sampled_from(draw(st.lists(scopes_at("namespace", idle), min_size=1, max_size=2)))
    own = st.builds(Scopes, scopes_at("evaluation", idle), scopes_at("sweep", idle), namespaces, st.just(cluster))
    waiting = st.just(False) if idle else st.booleans()
    one = st.builds(Demand, own, st.integers(1, 2), st.integers(0, 3), st.booleans(), waiting, st.just(0))
    return draw(st.lists(one, min_size=1, max_size=4))


@st.composite
def teams_with_gpus(draw):
    """Each demand is of one of two namespaces, which have few GPUs or none."""
    cluster = Scope("cluster", draw(st.integers(1, 12)))
    namespaces = st.sampled_from([Scope("namespace", gpus=draw(st.integers(0, 5))) for _ in range(2)])
    needs = st.tuples(namespaces, st.integers(0, 3), st.integers(1, 2))
    return [
        demand(cluster, team, trials=n, gpus=gpus) for team, gpus, n in draw(st.lists(needs, min_size=1, max_size=5))
    ]


def hold(wanted, trials):
    for scope in wanted.scopes:
        scope.running += trials
        scope.gpus_held += trials * wanted.gpus


@given(teams_with_gpus(), st.lists(st.none() | st.integers(0, 99), max_size=40))
def test_no_order_of_starts_and_ends_exceeds_a_namespaces_gpus_and_what_fits_is_never_left_idle(wanted, steps):
    running = []
    for ending in steps:
        if ending is not None and running:
            hold(running.pop(ending % len(running)), -1)
        elif (index := admit(wanted)) is not None:
            chosen = wanted[index]
            assert chosen.width > 0
            hold(chosen, chosen.width)
            running += [chosen] * chosen.width
        else:
            assert running or all(each.gpus > each.scopes.namespace.gpus for each in wanted)
        for team in {each.scopes.namespace for each in wanted}:
            assert sum(each.gpus for each in running if each.scopes.namespace is team) <= team.gpus


def test_only_trials_without_gpus_overtake_a_pair_that_waits_for_its_namespaces_gpus():
    cluster, team = Scope("cluster", 20, 1), Scope("namespace", running=1, gpus=4, gpus_held=1)
    waiting, smaller = demand(cluster, team, gpus=2), demand(cluster, team, 1, gpus=1)
    assert admit([waiting, smaller]) is None
    assert admit([waiting, smaller, demand(cluster, team, 2)]) == 2
    assert admit([waiting, smaller, demand(cluster, Scope("namespace", running=9), gpus=8)]) == 2
    assert admit([demand(cluster, team, gpus=5), smaller]) == 1


def demand(cluster, namespace, running=0, trials=2, **changes):
    scopes = Scopes(Scope("evaluation"), Scope("sweep", running=running), namespace, cluster)
    return Demand(scopes, trials, 1.0, True)._replace(**changes)


@given(demands())
def test_no_budget_at_any_level_is_exceeded_and_pairs_stay_together(wanted):
    if (index := admit(wanted)) is not None:
        chosen = wanted[index]
        assert chosen.width == chosen.trials or 1 in (scope.slots for scope in chosen.scopes)
        for scope in chosen.scopes:
            assert scope.running + chosen.width <= scope.slots
            if scope.budget:
                fits = scope.spent + scope.reserved_usd + chosen.trials * chosen.trial_cost <= max(
                    scope.cap, scope.spent
                )
                assert fits or (not chosen.cost_is_measured and scope.spent + scope.reserved_usd < scope.cap)


@given(demands(idle=True))
def test_an_idle_engine_with_money_always_starts_something(wanted):
    assert admit(wanted) is not None


def test_a_namespace_gets_one_share_however_many_sweeps_it_has():
    cluster, busy, other = Scope("cluster", 20, 6), Scope("namespace", running=4), Scope("namespace", running=2)
    assert admit([demand(cluster, busy, 4), demand(cluster, busy), demand(cluster, other, 2)]) == 2
    assert admit([demand(cluster, busy, 4), demand(cluster, busy)]) == 1


def test_a_waiting_pair_is_not_overtaken_by_single_trials():
    cluster, team = Scope("cluster", 4, 3), Scope("namespace", running=3)
    assert admit([demand(cluster, team, 3, trials=1), demand(cluster, Scope("namespace"))]) is None
    cluster.slots, team.slots = 100, 4
    assert admit([demand(cluster, team, 3, trials=1), demand(cluster, team)]) is None


def test_a_full_namespace_does_not_hold_up_the_others():
    cluster, full, other = Scope("cluster", 20, 6), Scope("namespace", 2, 2), Scope("namespace", running=4)
    assert admit([demand(cluster, full, 2), demand(cluster, other, 4)]) == 1


def test_trials_that_wait_for_a_node_take_at_most_a_quarter_of_the_slots():
    cluster, team = Scope("cluster", 32, 6, unplaced=6), Scope("namespace")
    wanted = [demand(cluster, team, peers_are_unplaced=True), demand(cluster, team, 4)]
    assert admit(wanted) == 0
    cluster.unplaced = 8
    assert admit(wanted) == 1


def test_a_slow_judge_stops_its_own_sweep_only():
    cluster, team = Scope("cluster", 32), Scope("namespace")
    wanted = [demand(cluster, team), demand(cluster, team, 4)]
    wanted[0].scopes.sweep.judging = MAX_UNJUDGED["sweep"]
    assert admit(wanted) == 1
