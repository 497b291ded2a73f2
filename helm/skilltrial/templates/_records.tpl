{{/* Several releases may each serve some namespaces, so theirs are named after them. */}}
{{- define "skilltrial.recordsGroup" -}}
{{ if .Values.watchNamespaces }}{{ .Release.Name }}.{{ .Release.Namespace }}.{{ end }}records.skilltrial.dev
{{- end }}

{{- define "skilltrial.recordsRole" -}}
{{ if .Values.watchNamespaces }}{{ .Release.Namespace }}.{{ end }}{{ .Release.Name }}-records
{{- end }}
