{{- $labels := include "skilltrial.commonLabels" . }}
{{- with (include "skilltrial.installation" . | fromJson).builds }}
{{- if has .namespace (list $.Release.Namespace (include "skilltrial.trialNamespace" $)) }}
{{- fail "builds.namespace must differ from the release's namespace and from that of trials" }}
{{- end }}
{{- if $.Values.builds.createNamespace }}
# Rootless Buildah needs calls that the default seccomp and AppArmor profiles forbid, which no stricter level allows.
{{ include "skilltrial.namespace" (list $ .namespace "privileged") }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: registries, namespace: {{ .namespace }}, labels: {{ $labels }}}
data:
  # As in Docker, a name without a host is Docker Hub's.
  search.conf: unqualified-search-registries = ["docker.io"]
  values.conf: {{ $.Values.builds.registriesConf | quote }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: builds
  namespace: {{ .namespace }}
  labels: {{ $labels }}
  annotations: {helm.sh/resource-policy: keep}  # Pods may outlast the release, and must stay confined.
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "skilltrial.labels" (list $ "operator") | nindent 14 }}
      ports:
        - {protocol: TCP, port: 8083}
    {{- include "skilltrial.publicEgress" $ | nindent 4 }}
    {{- with $.Values.builds.egress }}{{ toYaml . | nindent 4 }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $.Release.Name }}-operator, namespace: {{ .namespace }}, labels: {{ $labels }}}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete, list]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $.Release.Name }}-operator, namespace: {{ .namespace }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-operator}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-operator, namespace: {{ $.Release.Namespace }}}
{{- end }}
