groups:
  - name: skilltrial
    rules:
      - alert: SkilltrialOperatorDown
        expr: absent(skilltrial_slots)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The skilltrial operator is not being scraped, and probably starts no trials.
      - alert: SkilltrialNamespaceNearCap
        expr: skilltrial_namespace_charged_usd / (skilltrial_namespace_budget_usd > 0) > 0.9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }} has used {{ $value | humanizePercentage }} of its cap for this period."
      - alert: SkilltrialStopped
        expr: count by (namespace, phase) (skilltrial_evaluation_phase{phase="Capped"} or skilltrial_sweep_phase{phase="Failed"})
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Work in {{ $labels.namespace }} is {{ $labels.phase }}, and waits for a person."
      - alert: SkilltrialTriesFailing
        # A series that has just appeared counts from nothing. Preemption is no fault.
        expr: |
          sum by (namespace, reason) (
            (skilltrial_failed_tries{reason!="Preempted"} - skilltrial_failed_tries offset 15m)
            or (skilltrial_failed_tries{reason!="Preempted"} and on () skilltrial_slots offset 15m)
          ) >= 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tries in {{ $labels.namespace }} failed with {{ $labels.reason }} in 15 minutes."
      - alert: SkilltrialTrialsStuck
        expr: |
          sum by (namespace) (skilltrial_waiting_trials) > 0
          and sum by (namespace) (changes(skilltrial_trials{state="graded"}[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Trials of {{ $labels.namespace }} wait for a node, a quota, a queue or a service, and none finishes."
      - alert: SkilltrialJudgeBacklog
        expr: skilltrial_unjudged_trials >= 256
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The judges are so far behind that new trials are held back.
      - alert: SkilltrialStoreNearlyFull
        # MinIO takes two blocks and two inodes for each object, and ext4 has one inode for every 16 KiB.
        expr: |
          (skilltrial_store_bytes + 8192 * skilltrial_store_objects) / skilltrial_store_capacity_bytes > 0.8
          or 32768 * skilltrial_store_objects / skilltrial_store_capacity_bytes > 0.8
        labels: {severity: warning}
        annotations:
          summary: "The store is about {{ $value | humanizePercentage }} full. Prune it, or give it more room."
      - alert: SkilltrialSpendLost
        expr: skilltrial_ledger_lost_usd > 0
        labels: {severity: critical}
        annotations:
          summary: "The store has lost records of {{ $labels.namespace }}. Its cap still holds. Restore a backup."
