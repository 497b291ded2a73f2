{{- /* For a release that may hold nothing cluster-wide, an administrator renders this file alone and applies it. */ -}}
{{- $records := .Values.records }}
{{- if and $records.enabled (ternary $records.clusterRights (empty .Values.watchNamespaces) (kindIs "bool" $records.clusterRights)) }}
{{- $name := include "skilltrial.recordsRole" . }}
{{- $group := include "skilltrial.recordsGroup" . }}
{{- $labels := include "skilltrial.commonLabels" . }}
{{- $review := dict "apiGroups" (list "authorization.k8s.io") "resources" (list "subjectaccessreviews") "verbs" (list "create") }}
{{- $apiService := dict "apiGroups" (list "apiregistration.k8s.io") "resources" (list "apiservices") "resourceNames" (list (print "v1alpha1." $group)) }}
{{- range $account := concat (list "records" "operator") (ternary (list "viewer") list (not (empty ($.Values.viewer).url))) }}
{{- $role := ternary $name (printf "%s-%s" $name $account) (eq $account "records") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $role }}, labels: {{ $labels }}}
rules:
  {{- if eq $account "records" }}
  - {{ toJson $review }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get]}
  # It registers its own API while it serves, with this role as the owner.
  - {{ merge (dict "verbs" (list "get" "create" "patch" "delete")) $apiService | toJson }}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}], verbs: [get]}
  {{- else if eq $account "operator" }}
  # It removes that API if the service has died.
  - {{ merge (dict "verbs" (list "get" "delete")) $apiService | toJson }}
  {{- else }}
  - {{ toJson $review }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $role }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-{{ $account }}, namespace: {{ $.Release.Namespace }}}
---
{{- end }}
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
