{{/* What the pods of all services share. Each takes (list $ COMPONENT). */}}

{{/* The service's values as JSON, on top of those under `services`. */}}
{{- define "skilltrial.settingsOf" -}}
{{- $values := (first .).Values }}
{{- $own := ternary $values.store.bundled (get $values (index . 1)) (eq (index . 1) "s3") | default dict }}
{{- $shared := $values.services | default dict }}
{{- $settings := mergeOverwrite (deepCopy $shared) (deepCopy $own) }}
{{- range list "env" "envFrom" "volumes" "volumeMounts" }}
{{- $_ := set $settings . (concat (get $shared . | default list) (get $own . | default list)) }}
{{- end }}
{{- $_ := set $settings "caConfigMap" ($own.caConfigMap | default $shared.caConfigMap) }}
{{- toJson $settings }}
{{- end }}

{{/* It is empty for the two that need no proxy and no authority. Ray would send its own calls to a proxy. */}}
{{- define "skilltrial.callsOutside" -}}
{{- if not (has (last .) (list "judge" "s3")) }}true{{ end }}
{{- end }}

{{/* A third item holds annotations of the template's own. */}}
{{- define "skilltrial.podMetadata" -}}
{{- $self := slice . 0 2 }}
{{- $settings := include "skilltrial.settingsOf" $self | fromJson }}
{{- $labels := merge (include "skilltrial.allLabels" $self | fromYaml) ($settings.podLabels | default dict) }}
{{- $annotations := merge dict ($settings.podAnnotations | default dict) (ternary (last .) dict (eq (len .) 3)) }}
{{- toYaml (dict "labels" $labels "annotations" $annotations) }}
{{- end }}

{{/* Fields of the pod's spec. A third item holds init containers of the template's own. */}}
{{- define "skilltrial.pod" -}}
{{- $root := first . }}
{{- $self := slice . 0 2 }}
{{- $settings := include "skilltrial.settingsOf" $self | fromJson }}
{{- $selector := dict "matchLabels" (include "skilltrial.labels" $self | fromYaml) }}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
{{- $pod := merge dict ($settings.pod | default dict) (dict "topologySpreadConstraints" (list $spread)) }}
{{- range $pod.topologySpreadConstraints }}
{{- $_ := set . "labelSelector" (.labelSelector | default $selector) }}
{{- end }}
{{- $steps := ternary (last .) list (eq (len .) 3) }}
{{- if include "skilltrial.authorities" $self }}
{{- $steps = prepend $steps (include "skilltrial.joinAuthorities" $self | fromYaml) }}
{{- end }}
{{- with $steps }}{{ $_ := set $pod "initContainers" . }}{{ end }}
{{- toYaml (merge $pod (include "skilltrial.podDefaults" $root | fromYaml)) }}
{{- end }}

{{- define "skilltrial.container" -}}
{{- $settings := include "skilltrial.settingsOf" . | fromJson -}}
{{ include "skilltrial.containerDefaults" (first .) }}
resources: {{ toJson $settings.resources }}
{{- with $settings.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The next three give items of a list. They follow the template's own, and /tmp is among them. */}}
{{- define "skilltrial.env" -}}
{{- /* A user id that /etc/passwd lacks has no name or home otherwise. */}}
{{- $variables := dict "USER" "agent" "HOME" "/tmp" }}
{{- if include "skilltrial.authorities" . }}
{{- range list "SSL_CERT_FILE" "AWS_CA_BUNDLE" "REQUESTS_CA_BUNDLE" "GIT_SSL_CAINFO" }}
{{- $_ := set $variables . "/etc/authorities/bundle.pem" }}
{{- end }}
{{- end }}
{{- if include "skilltrial.certificate" . }}{{ $_ := set $variables "SKILLTRIAL_TLS" "/etc/tls" }}{{ end }}
{{- if include "skilltrial.callsOutside" . }}
{{- $variables = merge $variables (include "skilltrial.proxy" (first .) | fromJson) }}
{{- with $variables.NO_PROXY }}{{ $_ := set $variables "NO_PROXY" (printf "%s,$(KUBERNETES_SERVICE_HOST)" .) }}{{ end }}
{{- end }}
{{- /* A name may occur only once, so the last of the administrator's wins. */}}
{{- $given := (include "skilltrial.settingsOf" . | fromJson).env }}
{{- $winners := dict }}
{{- range $index, $variable := $given }}{{ $_ := set $winners $variable.name $index }}{{ end }}
{{- $items := list }}
{{- range $name, $value := $variables }}
{{- if not (hasKey $winners $name) }}{{ $items = append $items (dict "name" $name "value" $value) }}{{ end }}
{{- end }}
{{- range $index, $variable := $given }}
{{- if eq $index (get $winners $variable.name) }}{{ $items = append $items $variable }}{{ end }}
{{- end }}
{{- toYaml $items }}
{{- end }}

{{- define "skilltrial.volumeMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if include "skilltrial.authorities" . }}
- {name: authorities, mountPath: /etc/authorities, readOnly: true}
{{- end }}
{{- if include "skilltrial.certificate" . }}
- {name: tls, mountPath: /etc/tls, readOnly: true}
{{- end }}
{{- range (include "skilltrial.settingsOf" . | fromJson).volumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "skilltrial.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- with include "skilltrial.authorities" . }}
- {name: authorities, emptyDir: {}}
- {name: private-authorities, projected: {sources: {{ . }}}}
{{- end }}
{{- with include "skilltrial.certificate" . }}
- {name: tls, secret: {{ . }}}
{{- end }}
{{- range (include "skilltrial.settingsOf" . | fromJson).volumes }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* The source of a volume with the certificate and its key, or nothing for a service that needs none. */}}
{{- define "skilltrial.certificate" -}}
{{- $secret := dict "secretName" ((first .).Values.tls).secretName }}
{{- if eq (last .) "s3" }}
{{- $items := list }}
{{- range $key, $path := dict "tls.crt" "public.crt" "tls.key" "private.key" "ca.crt" "CAs/ca.crt" }}
{{- $items = append $items (dict "key" $key "path" $path) }}
{{- end }}
{{- $_ := set $secret "items" $items }}
{{- end }}
{{- if and $secret.secretName (has (last .) (list "operator" "gateway" "judge" "s3" "viewer")) }}{{ toJson $secret }}{{ end }}
{{- end }}

{{/* The sources of a projected volume with the further certificate authorities, or nothing. */}}
{{- define "skilltrial.authorities" -}}
{{- $sources := list }}
{{- with (include "skilltrial.settingsOf" . | fromJson).caConfigMap }}
{{- $sources = append $sources (dict "configMap" (dict "name" .)) }}
{{- end }}
{{- $values := (first .).Values }}
{{- if and ($values.tls).secretName (empty $values.store.url) }}
{{- $ofTheStore := dict "name" $values.tls.secretName "items" (list (dict "key" "ca.crt" "path" "skilltrial-store.pem")) }}
{{- $sources = append $sources (dict "secret" $ofTheStore) }}
{{- end }}
{{- if and $sources (include "skilltrial.callsOutside" .) }}{{ toJson $sources }}{{ end }}
{{- end }}

{{/* boto3 and git trust one file and nothing besides, so it must hold the public authorities too. */}}
{{- define "skilltrial.joinAuthorities" -}}
name: authorities
{{ include "skilltrial.containerDefaults" (first .) }}
command: [sh, -c, "awk 1 /etc/ssl/certs/ca-certificates.crt /private/* > /etc/authorities/bundle.pem"]
resources: {{ toJson (include "skilltrial.settingsOf" . | fromJson).resources }}
volumeMounts:
  - {name: private-authorities, mountPath: /private}
  - {name: authorities, mountPath: /etc/authorities}
{{- end }}

{{/* Takes the fields of an httpGet. A busy service may be slow to answer, and is not restarted for that. */}}
{{- define "skilltrial.probes" -}}
startupProbe: {httpGet: {{ toJson . }}, periodSeconds: 2, failureThreshold: 150}
readinessProbe: {httpGet: {{ toJson . }}, timeoutSeconds: 10, failureThreshold: 6}
livenessProbe: {httpGet: {{ toJson . }}, timeoutSeconds: 10, failureThreshold: 6}
{{- end }}
