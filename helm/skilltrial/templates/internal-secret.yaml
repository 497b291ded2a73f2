{{- $metadata := include "skilltrial.metadata" (list . "internal") }}
{{- $name := include "skilltrial.secretName" . }}
{{- if not .Values.internalSecret }}
apiVersion: v1
kind: Secret
metadata: {{- $metadata | nindent 2 }}
{{- if include "skilltrial.secretIsLeftEmpty" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-operator, namespace: {{ .Release.Namespace }}}
{{- else }}
{{- $existing := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
data:
  {{- range include "skilltrial.secretKeys" . | fromJsonArray }}
  {{ . }}: {{ get $existing . | default (randAlphaNum 40 | b64enc) }}
  {{- end }}
{{- end }}
{{- end }}
