{{/* The values in the form of skilltrial.cluster.installation.Installation. */}}
{{- define "skilltrial.installation" -}}
{{- if not .Values.models }}
{{- fail "define a model, for example --set models.sonnet.model=anthropic/claude-sonnet-5-5 (see values.yaml)" }}
{{- end }}
{{- $models := dict }}
{{- range $name, $model := .Values.models }}
{{- $entry := omit $model "apiKeySecret" "headerSecrets" }}
{{- $variables := dict }}
{{- range $header, $_ := $model.headerSecrets }}
{{- $_ := set $variables $header (include "skilltrial.keyVariable" (printf "%s %s" $name $header)) }}
{{- $_ := set $entry "headerEnv" $variables }}
{{- end }}
{{- if $model.apiKeySecret }}
{{- $_ := set $entry "apiKeyEnv" (include "skilltrial.keyVariable" $name) }}
{{- end }}
{{- $_ := set $models $name $entry }}
{{- end }}

{{- $pullSecrets := pick (include "skilltrial.podDefaults" $ | fromYaml) "imagePullSecrets" }}
{{- $profiles := dict }}
{{- $builds := dict }}
{{- range $name, $profile := .Values.sandbox.profiles }}
{{- $entry := mergeOverwrite (deepCopy $.Values.sandbox.profiles.default) $profile }}
{{- if not $entry.image }}
{{- $_ := set $entry "image" (include "skilltrial.trialImage" $) }}
{{- $_ := set $entry "hasReleaseImage" true }}
{{- if not (values ($.Values.trialImage | default dict) | compact) }}
{{- $_ := set $entry "fallbackImage" (include "skilltrial.image" $) }}
{{- end }}
{{- end }}
{{- $_ := set $entry "imagePullPolicy" $.Values.image.pullPolicy }}
{{- $_ := set $entry "pod" (merge $entry.pod $pullSecrets) }}
{{- $_ := set $entry "labels" (merge dict ($entry.labels | default dict) ($.Values.commonLabels | default dict)) }}
{{- $_ := set $entry "userId" (include "skilltrial.userId" $ | int | default nil) }}
{{- $volumes := list }}
{{- range $entry.volumes }}{{ $volumes = append $volumes .name }}{{ end }}
{{- range $entry.volumeMounts }}
{{- if not (has .name $volumes) }}{{ fail (printf "sandbox.profiles.%s.volumes has none named %s" $name .name) }}{{ end }}
{{- end }}
{{- $registry := $entry.registry | default dict }}
{{- $_ := unset $entry "registry" }}
{{- if $registry.repository }}
{{- $_ := set $entry "registry" (omit $registry "pullSecret") }}
{{- with $registry.pullSecret }}
{{- $_ := set $entry.registry "loginFile" (printf "/etc/registries/%s/.dockerconfigjson" .) }}
{{- $_ := set $entry.pod "imagePullSecrets" (append ($pullSecrets.imagePullSecrets | default list) (dict "name" .)) }}
{{- end }}
{{- if $registry.builds }}
{{- $builds = pick $.Values.builds "concurrency" "timeoutSeconds" "env" "resources" }}
{{- end }}
{{- else if $registry.builds }}
{{- fail (printf "sandbox.profiles.%s.registry.builds needs registry.repository" $name) }}
{{- end }}
{{- $_ := set $profiles $name $entry }}
{{- end }}

{{- if $builds }}
{{- $_ := set $builds "namespace" (.Values.builds.namespace | default (printf "%s-builds" .Release.Name)) }}
{{- $_ := set $builds "contextUrl" (printf "http://%s-operator.%s:8083" .Release.Name .Release.Namespace) }}
{{- $_ := set $builds "image" (.Values.builds.image | default (include "skilltrial.image" .)) }}
{{- $_ := set $builds "imagePullPolicy" .Values.image.pullPolicy }}
{{- $_ := set $builds "env" (merge dict $builds.env (include "skilltrial.proxy" . | fromJson)) }}
{{- $_ := set $builds "labels" (.Values.commonLabels | default dict) }}
{{- with (.Values.services).caConfigMap }}{{ $_ := set $builds "caConfigMap" . }}{{ end }}
{{- $_ := set $builds "pod" (merge (deepCopy .Values.builds.pod) $pullSecrets) }}
{{- end }}

{{- $sources := list }}
{{- range $index, $source := .Values.sources }}
{{- $entry := omit $source "credentialsSecret" }}
{{- if $source.credentialsSecret }}
{{- $_ := set $entry "credentials" (printf "/etc/sources/%d" $index) }}
{{- end }}
{{- $sources = append $sources $entry }}
{{- end }}

{{- $optional := dict }}
{{- with $builds }}{{ $_ := set $optional "builds" . }}{{ end }}
{{- if (.Values.records).enabled }}{{ $_ := set $optional "recordsApi" (print "v1alpha1." (include "skilltrial.recordsGroup" .)) }}{{ end }}
{{- with (.Values.viewer).url }}{{ $_ := set $optional "viewerUrl" (trimSuffix "/" .) }}{{ end }}

{{- dict
  "store" (.Values.store.url | default "s3://skilltrial/results")
  "gatewayHost" (printf "%s-gateway" .Release.Name)
  "judgeUrl" (printf "%s://%s-judge%s:8000" (include "skilltrial.scheme" .) .Release.Name (ternary "-serve-svc" "" .Values.judge.kuberay.enabled))
  "trialNamespace" (include "skilltrial.trialNamespace" .)
  "concurrency" (int .Values.concurrency)
  "watchNamespaces" .Values.watchNamespaces
  "namespaceBudgets" .Values.namespaceBudgets
  "models" $models
  "profiles" $profiles
  "sources" $sources
  | merge $optional
  | toPrettyJson }}
{{- end }}
