{{- $labels := include "skilltrial.commonLabels" . }}
{{- $namespace := include "skilltrial.trialNamespace" . }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "sandbox.namespace must differ from the release's namespace, which holds the keys" }}
{{- end }}
{{- $level := "restricted" }}
{{- range .Values.sandbox.profiles }}{{ if .root }}{{ $level = "baseline" }}{{ end }}{{ end }}
{{- if .Values.sandbox.createNamespace }}
{{ include "skilltrial.namespace" (list . $namespace $level) }}
{{- end }}
---
# Each trial checks this policy by trying the gateway's port 8081.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway-only
  namespace: {{ $namespace }}
  labels: {{ $labels }}
  annotations: {helm.sh/resource-policy: keep}  # Pods may outlast the release, and must stay confined.
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "skilltrial.labels" (list . "gateway") | nindent 14 }}
      ports:
        - {protocol: TCP, port: 8080}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: internet, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  podSelector:
    matchLabels: {skilltrial.dev/network: internet}
  policyTypes: [Egress]
  egress:
    {{- include "skilltrial.publicEgress" . | nindent 4 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: open, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  podSelector:
    matchLabels: {skilltrial.dev/network: open}
  policyTypes: [Egress]
  egress:
    - {}
