{{- $namespace := include "skilltrial.trialNamespace" . }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "sandbox.namespace must differ from the release's namespace, which holds the keys" }}
{{- end }}
{{- if .Values.sandbox.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels: {pod-security.kubernetes.io/enforce: restricted}
{{- end }}
---
# Each trial checks this policy by calling the gateway's control port. Do not shield that port with an ingress
# policy: the check would then pass whether or not this one is in force.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway-only, namespace: {{ $namespace }}}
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
metadata: {name: internet, namespace: {{ $namespace }}}
spec:
  podSelector:
    matchLabels: {skilltrial.dev/network: internet}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: open, namespace: {{ $namespace }}}
spec:
  podSelector:
    matchLabels: {skilltrial.dev/network: open}
  policyTypes: [Egress]
  egress:
    - {}
