{{- /* For a release that may hold nothing cluster-wide, an administrator renders this file alone and applies it. */ -}}
{{- $records := .Values.records }}
{{- if and $records.enabled (ternary $records.clusterRights (empty .Values.watchNamespaces) (kindIs "bool" $records.clusterRights)) }}
{{- $name := include "skilltrial.recordsRole" . }}
{{- $group := include "skilltrial.recordsGroup" . }}
{{- $labels := include "skilltrial.commonLabels" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}, labels: {{ $labels }}}
rules:
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get]}
  # It registers its own API while it serves, with this role as the owner.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.{{ $group }}]
    verbs: [get, create, patch, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-records, namespace: {{ .Release.Namespace }}}
---
# This lets a request reach the service, and opens no record. Rights to evaluations and sweeps do that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-caller
  labels: {{ set (fromJson $labels) "rbac.authorization.k8s.io/aggregate-to-view" "true" | toJson }}
rules:
  - {apiGroups: [{{ $group }}], resources: [skillrecords], verbs: [get]}
{{- with $records.callers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}-caller, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-caller}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ . | quote }}}
  {{- end }}
{{- end }}
{{- end }}
