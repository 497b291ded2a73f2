{{- /* A template, because Helm never upgrades what is in crds/. */ -}}
{{ .Files.Get "files/skillevaluations.yaml" }}
---
{{ .Files.Get "files/skillsweeps.yaml" }}
