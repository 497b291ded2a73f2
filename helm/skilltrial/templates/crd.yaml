{{- /* A template, because Helm never upgrades what is in crds/. */ -}}
{{- if .Values.installCrds }}
{{ .Files.Get "files/skillevaluations.yaml" }}
---
{{ .Files.Get "files/skillsweeps.yaml" }}
{{- end }}
