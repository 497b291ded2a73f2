{{- define "skilltrial.secretKeys" -}}
["control", "judge", "auth_token", "s3"]
{{- end }}

{{/* It is not empty if the operator must fill the Secret, because the chart is rendered without a cluster. */}}
{{- define "skilltrial.secretIsLeftEmpty" -}}
{{- /* Every namespace has this ConfigMap. */}}
{{- if not (or .Values.internalSecret (lookup "v1" "ConfigMap" .Release.Namespace "kube-root-ca.crt")) }}true{{ end }}
{{- end }}

{{/* The init container that does so. */}}
{{- define "skilltrial.fillSecret" -}}
name: secret
{{ include "skilltrial.containerDefaults" . }}
command: [/opt/skilltrial/operator/bin/python, -m, skilltrial_operator.internal_secret]
args: {{ concat (list .Release.Namespace (include "skilltrial.secretName" .)) (include "skilltrial.secretKeys" . | fromJsonArray) | toJson }}
resources: {{ toJson .Values.operator.resources }}
{{- end }}
