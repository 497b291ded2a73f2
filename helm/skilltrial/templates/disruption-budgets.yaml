{{- range include "skilltrial.services" . | fromJsonArray }}
{{- $self := list $ . }}
{{- $budget := (include "skilltrial.settingsOf" $self | fromJson).disruptionBudget | default dict }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $budget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow  # A pod that cannot start must not hold up a drain.
  selector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
{{- end }}
{{- end }}
