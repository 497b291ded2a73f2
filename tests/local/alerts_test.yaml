rule_files: [../../helm/skilltrial/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: skilltrial_slots, values: 32x70}
      - {series: 'skilltrial_namespace_charged_usd{namespace="a"}', values: 0+5x19}
      - {series: 'skilltrial_namespace_budget_usd{namespace="a"}', values: 100x19}
      - {series: 'skilltrial_evaluation_phase{namespace="a",evaluation="e",phase="Capped"}', values: 1x20}
      - {series: 'skilltrial_evaluation_phase{namespace="b",evaluation="e",phase="Complete"}', values: 1x20}
      - {series: 'skilltrial_failed_tries{namespace="a",reason="ModelUnavailable"}', values: _x20 12x40}
      - {series: 'skilltrial_failed_tries{namespace="a",reason="Preempted"}', values: 0+9x60}
      - {series: 'skilltrial_failed_tries{namespace="b",reason="PodDeleted"}', values: 50x60}
      - {series: 'skilltrial_waiting_trials{namespace="a"}', values: 2x60}
      - {series: 'skilltrial_trials{namespace="a",state="graded"}', values: 4x60}
      - {series: 'skilltrial_waiting_trials{namespace="b"}', values: 2x60}
      - {series: 'skilltrial_trials{namespace="b",state="graded"}', values: 0+1x60}
      - {series: skilltrial_unjudged_trials, values: 300x20}
      - {series: skilltrial_store_capacity_bytes, values: 1638400x30}
      - {series: skilltrial_store_bytes, values: 1000000x9 1392640x9 0x10}
      - {series: skilltrial_store_objects, values: 10x19 45x10}
      - {series: 'skilltrial_ledger_lost_usd{namespace="a"}', values: 0x9 2x9}
    alert_rule_test:
      - {alertname: SkilltrialStoreNearlyFull, eval_time: 5m}
      - alertname: SkilltrialStoreNearlyFull
        eval_time: 15m
        exp_alerts: &nearly-full
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The store is about 90% full. Prune it, or give it more room."}
      - {alertname: SkilltrialStoreNearlyFull, eval_time: 25m, exp_alerts: *nearly-full}
      - {alertname: SkilltrialSpendLost, eval_time: 5m}
      - alertname: SkilltrialSpendLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations: {summary: The store has lost records of a. Its cap still holds. Restore a backup.}
      - {alertname: SkilltrialOperatorDown, eval_time: 70m}
      - alertname: SkilltrialOperatorDown
        eval_time: 85m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The skilltrial operator is not being scraped, and probably starts no trials."}
      - {alertname: SkilltrialNamespaceNearCap, eval_time: 18m}
      - alertname: SkilltrialNamespaceNearCap
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: a has used 95% of its cap for this period.}
      - {alertname: SkilltrialStopped, eval_time: 10m}
      - alertname: SkilltrialStopped
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, namespace: a, phase: Capped}
            exp_annotations: {summary: "Work in a is Capped, and waits for a person."}
      - {alertname: SkilltrialTriesFailing, eval_time: 5m}
      - alertname: SkilltrialTriesFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, reason: ModelUnavailable}
            exp_annotations: {summary: 12 tries in a failed with ModelUnavailable in 15 minutes.}
      - {alertname: SkilltrialTriesFailing, eval_time: 45m}
      - {alertname: SkilltrialTrialsStuck, eval_time: 20m}
      - alertname: SkilltrialTrialsStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: "Trials of a wait for a node, a quota, a queue or a service, and none finishes."}
      - {alertname: SkilltrialJudgeBacklog, eval_time: 10m}
      - alertname: SkilltrialJudgeBacklog
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The judges are so far behind that new trials are held back.}
