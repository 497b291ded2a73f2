{{- $labels := include "skilltrial.commonLabels" . }}
{{- range $component := list "operator" "gateway" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "skilltrial.metadata" (list $ $component) | nindent 2 }}
  annotations: {{- toYaml (get $.Values $component).serviceAccountAnnotations | nindent 4 }}
---
{{- end }}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" (printf "%s-operator%s" $.Release.Name (ternary "" "-resources" (empty $namespace))) }}
{{- $_ := set $metadata "labels" ($labels | fromJson) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [skilltrial.dev], resources: [skillevaluations], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [skilltrial.dev], resources: [skillsweeps], verbs: [list, watch, delete]}
  - {apiGroups: [skilltrial.dev], resources: [skillevaluations/status, skillsweeps/status], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-operator, namespace: {{ $.Release.Namespace }}}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-operator
  namespace: {{ include "skilltrial.trialNamespace" . }}
  labels: {{ $labels }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-operator
  namespace: {{ include "skilltrial.trialNamespace" . }}
  labels: {{ $labels }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-operator}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-operator, namespace: {{ .Release.Namespace }}}
---
# The operator reads the id of its image from its own pod, so that a new tag on the same image repeats no trial.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ .Release.Name }}-operator, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ .Release.Name }}-settings], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ .Release.Name }}-operator, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-operator}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-operator, namespace: {{ .Release.Namespace }}}
{{- if not .Values.watchNamespaces }}
---
# Whoever may edit a namespace may evaluate skills in it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels: {{ set (fromJson $labels) "rbac.authorization.k8s.io/aggregate-to-edit" "true" | toJson }}
rules:
  - apiGroups: [skilltrial.dev]
    resources: [skillevaluations, skillsweeps]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels: {{ set (fromJson $labels) "rbac.authorization.k8s.io/aggregate-to-view" "true" | toJson }}
rules:
  - {apiGroups: [skilltrial.dev], resources: [skillevaluations, skillsweeps], verbs: [get, list, watch]}
{{- end }}
