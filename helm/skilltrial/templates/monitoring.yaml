{{- $monitoring := .Values.monitoring }}
{{- $common := include "skilltrial.commonLabels" . | fromJson }}
{{- $labels := merge dict $monitoring.labels $common | toJson }}
{{- if $monitoring.dashboards }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboards
  namespace: {{ .Release.Namespace }}
  labels: {{ merge dict $monitoring.dashboardLabels $common | toJson }}
data: {{- (.Files.Glob "files/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector:
    matchLabels: {{- include "skilltrial.labels" (list . "operator") | nindent 6 }}
  endpoints:
    - port: metrics
      honorLabels: true  # `namespace` is the evaluation's, not the operator's
      # One series goes on across the operator's restarts, so that no sum counts it twice.
      relabelings:
        - {action: labeldrop, regex: pod}
        - {action: replace, targetLabel: instance, replacement: {{ .Release.Name }}-operator}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
