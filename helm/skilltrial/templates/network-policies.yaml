{{- /* The gateway's policy is in its own template, because the trials' check of their isolation depends on it. */ -}}
{{- if (.Values.networkPolicies).enabled }}
{{- $policies := .Values.networkPolicies }}
{{- $services := include "skilltrial.services" . | fromJsonArray }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "skilltrial.metadata" (list . "operator") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "skilltrial.labels" (list . "operator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 9090}]
      {{- with $policies.metricsClients }}
      from: {{ toJson . }}
      {{- end }}
    {{- with (include "skilltrial.installation" . | fromJson).builds }}
    - ports: [{protocol: TCP, port: 8083}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .namespace }}}
    {{- end }}
{{- if has "judge" $services }}
---
# It parses what agents have made, and needs to reach nothing but the gateway.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "skilltrial.metadata" (list . "judge") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "skilltrial.labels" (list . "judge") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 8000}]
      from:
        - podSelector:
            matchLabels: {{- include "skilltrial.labels" (list . "operator") | nindent 14 }}
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "skilltrial.labels" (list . "gateway") | nindent 14 }}
    {{- include "skilltrial.dnsEgress" . | nindent 4 }}
{{- end }}
{{- if has "s3" $services }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "skilltrial.metadata" (list . "s3") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "skilltrial.labels" (list . "s3") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 9000}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: NotIn, values: [judge, viewer]}
        {{- range $policies.storeClients }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
