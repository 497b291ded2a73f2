{{- define "skilltrial.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "skilltrial.trialNamespace" -}}
{{ .Values.sandbox.namespace | default (printf "%s-trials" .Release.Name) }}
{{- end }}

{{- define "skilltrial.secretName" -}}
{{ .Values.internalSecret | default (printf "%s-internal" .Release.Name) }}
{{- end }}

{{/* The following take (list $ COMPONENT). */}}
{{- define "skilltrial.labels" -}}
app.kubernetes.io/name: skilltrial
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "skilltrial.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "skilltrial.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ VARIABLE KEY). */}}
{{- define "skilltrial.secretEnv" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ include "skilltrial.secretName" (first .) }}, key: {{ index . 2 }}}
{{- end }}

{{- define "skilltrial.podDefaults" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "skilltrial.containerDefaults" -}}
image: {{ include "skilltrial.image" . }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What the operator and the gateway both need: their settings, their shared secret and the store. */}}
{{- define "skilltrial.serviceEnv" -}}
- {name: SKILLTRIAL_CONFIG, value: /etc/skilltrial/installation.json}
{{ include "skilltrial.secretEnv" (list . "SKILLTRIAL_SECRET" "control") }}
- {name: AWS_DEFAULT_REGION, value: {{ .Values.store.region | quote }}}
{{- if not .Values.store.url }}
- {name: AWS_ENDPOINT_URL_S3, value: "http://{{ .Release.Name }}-s3:9000"}
- {name: AWS_ACCESS_KEY_ID, value: skilltrial}
{{ include "skilltrial.secretEnv" (list . "AWS_SECRET_ACCESS_KEY" "s3") }}
{{- else }}
{{- with .Values.store.endpoint }}
- {name: AWS_ENDPOINT_URL_S3, value: {{ . | quote }}}
{{- end }}
{{- with $secret := .Values.store.credentialsSecret }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ . }}
  valueFrom:
    secretKeyRef: {name: {{ $secret | quote }}, key: {{ . }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The rules of a NetworkPolicy for public addresses and DNS. */}}
{{- define "skilltrial.publicEgress" -}}
- to:
    - ipBlock:
        cidr: 0.0.0.0/0
        except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
- ports:
    - {protocol: UDP, port: 53}
    - {protocol: TCP, port: 53}
{{- end }}

{{- define "skilltrial.keyVariable" -}}
SKILLTRIAL_KEY_{{ sha256sum . | trunc 12 | upper }}
{{- end }}

{{/* Takes what a key is for, and its Secret. */}}
{{- define "skilltrial.secretVariable" -}}
{{- $secret := dict "name" (last .).name "key" ((last .).key | default "key") }}
{{- dict "name" (include "skilltrial.keyVariable" (first .)) "valueFrom" (dict "secretKeyRef" $secret) | toJson }}
{{- end }}
