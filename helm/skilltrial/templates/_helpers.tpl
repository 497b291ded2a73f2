{{- define "skilltrial.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "skilltrial.trialImage" -}}
{{- $own := .Values.trialImage | default dict }}
{{- $tag := $own.tag | default (print (.Values.image.tag | default .Chart.AppVersion) "-trial") -}}
{{ $own.repository | default .Values.image.repository }}:{{ $tag }}{{ with $own.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The variables that name the proxy, as JSON. */}}
{{- define "skilltrial.proxy" -}}
{{- $variables := dict }}
{{- with (.Values.proxy).https }}{{ $_ := set $variables "HTTPS_PROXY" . }}{{ end }}
{{- with (.Values.proxy).http }}{{ $_ := set $variables "HTTP_PROXY" . }}{{ end }}
{{- if $variables }}
{{- /* The two link-local addresses serve workload identity on EKS, and the first on other clouds too. */}}
{{- $direct := list "localhost" "127.0.0.1" "169.254.169.254" "169.254.170.23" ".svc" ".cluster.local" }}
{{- $direct = concat $direct (list (print .Release.Name "-s3") (print .Release.Name "-operator." .Release.Namespace)) }}
{{- $_ := set $variables "NO_PROXY" (concat $direct (.Values.proxy.noProxy | default list) | join ",") }}
{{- end }}
{{- toJson $variables }}
{{- end }}

{{/* For what belongs to no one component. */}}
{{- define "skilltrial.commonLabels" -}}
{{- $own := dict "app.kubernetes.io/name" "skilltrial" "app.kubernetes.io/instance" .Release.Name }}
{{- toJson (merge $own (.Values.commonLabels | default dict)) }}
{{- end }}

{{- define "skilltrial.scheme" -}}
{{ if (.Values.tls).secretName }}https{{ else }}http{{ end }}
{{- end }}

{{- define "skilltrial.trialNamespace" -}}
{{ .Values.sandbox.namespace | default (printf "%s-trials" .Release.Name) }}
{{- end }}

{{- define "skilltrial.secretName" -}}
{{ .Values.internalSecret | default (printf "%s-internal" .Release.Name) }}
{{- end }}

{{/* Takes (list $ NAME LEVEL). It outlives the release: while a namespace is being deleted, nothing can be installed in it. */}}
{{- define "skilltrial.namespace" -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ index . 1 }}
  labels: {{ merge (dict "pod-security.kubernetes.io/enforce" (last .)) (include "skilltrial.commonLabels" (first .) | fromJson) | toJson }}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}

{{/* The next three take (list $ COMPONENT). A selector cannot change, so it holds only the first one's labels. */}}
{{- define "skilltrial.labels" -}}
app.kubernetes.io/name: skilltrial
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "skilltrial.allLabels" -}}
{{- toYaml (merge (include "skilltrial.labels" . | fromYaml) ((first .).Values.commonLabels | default dict)) }}
{{- end }}

{{- define "skilltrial.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "skilltrial.allLabels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ VARIABLE KEY). */}}
{{- define "skilltrial.secretEnv" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ include "skilltrial.secretName" (first .) }}, key: {{ index . 2 }}}
{{- end }}

{{/* It is empty if the cluster chooses. */}}
{{- define "skilltrial.userId" -}}
{{- if ne (toString .Values.userId) "auto" }}{{ .Values.userId | default 10001 | int }}{{ end }}
{{- end }}

{{- define "skilltrial.podDefaults" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with include "skilltrial.userId" . }}
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  {{- end }}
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

{{- define "skilltrial.storeEnv" -}}
- {name: AWS_DEFAULT_REGION, value: {{ .Values.store.region | quote }}}
{{- if not .Values.store.url }}
- {name: AWS_ENDPOINT_URL_S3, value: "{{ include "skilltrial.scheme" . }}://{{ .Release.Name }}-s3:9000"}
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
{{ include "skilltrial.dnsEgress" . }}
{{- end }}

{{- define "skilltrial.dnsEgress" -}}
- ports:
    - {protocol: UDP, port: 53}
    - {protocol: TCP, port: 53}
{{- end }}

{{- define "skilltrial.keyVariable" -}}
SKILLTRIAL_KEY_{{ sha256sum . | trunc 12 | upper }}
{{- end }}

{{/* The components whose pods the chart itself keeps running, as JSON. */}}
{{- define "skilltrial.services" -}}
{{- $optional := dict "judge" (not .Values.judge.kuberay.enabled) "s3" (empty .Values.store.url) "records" (.Values.records).enabled "viewer" (.Values.viewer).url }}
{{- $services := list "operator" "gateway" }}
{{- range $name, $isOn := $optional }}{{ if $isOn }}{{ $services = append $services $name }}{{ end }}{{ end }}
{{- toJson $services }}
{{- end }}
