{{- /* What the gateway reads from the API while it runs: its models, and their keys. */}}
{{- $self := list . "gateway" }}
{{- $name := printf "%s-gateway" .Release.Name }}
{{- $installation := include "skilltrial.installation" . | fromJson }}
{{- $models := dict }}
{{- $keys := dict }}
{{- $secrets := list }}
{{- range $modelName, $model := .Values.models }}
{{- $defined := omit (get $installation.models $modelName) "namespaces" }}
{{- $_ := set $models $modelName $defined }}
{{- $sources := dict }}
{{- with $model.apiKeySecret }}{{ $_ := set $sources $defined.apiKeyEnv . }}{{ end }}
{{- range $header, $secret := $model.headerSecrets }}{{ $_ := set $sources (get $defined.headerEnv $header) $secret }}{{ end }}
{{- range $variable, $secret := $sources }}
{{- $_ := set $keys $variable (dict "name" $secret.name "key" ($secret.key | default "key")) }}
{{- $secrets = append $secrets $secret.name }}
{{- end }}
{{- end }}
{{- $variables := list }}
{{- range $installation.profiles }}{{ $variables = append $variables (.env | default dict) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
data:
  settings.json: | {{- dict "models" $models "keys" $keys "sandboxVariables" $variables | toPrettyJson | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}], verbs: [get]}
  {{- with $secrets }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ uniq . | sortAlpha | toJson }}, verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
