{{- $self := list . "operator" }}
{{- $installation := include "skilltrial.installation" . | fromJson }}
{{- $logins := list }}
{{- $images := list }}
{{- range $installation.profiles }}
{{- if .hasReleaseImage }}{{ $images = append $images (list .image .fallbackImage) | uniq }}{{ end }}
{{- with (.registry).loginFile }}{{ $logins = append $logins (dir .) | uniq }}{{ end }}
{{- end }}
{{- $annotations := dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090" }}
{{- /* The operator reloads these four while it runs. */}}
{{- $atStart := omit $installation "models" "profiles" "namespaceBudgets" "concurrency" }}
{{- $_ := set $annotations "checksum/settings" (list $atStart $images | toJson | sha256sum) }}
{{- $steps := list }}
{{- if include "skilltrial.secretIsLeftEmpty" . }}{{ $steps = list (include "skilltrial.fillSecret" . | fromYaml) }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  # One operator counts the slots. Any other, as in an upgrade, waits for its Lease.
  replicas: {{ .Values.operator.replicas | default 1 }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  template:
    metadata: {{- include "skilltrial.podMetadata" (append $self $annotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      {{- include "skilltrial.pod" (append $self $steps) | nindent 6 }}
      containers:
        - name: operator
          {{- include "skilltrial.container" $self | nindent 10 }}
          command: [/opt/skilltrial/operator/bin/python, -m, skilltrial_operator]
          env:
            - {name: SKILLTRIAL_CONFIG, value: /etc/skilltrial/installation.json}
            {{- include "skilltrial.secretEnv" (list . "SKILLTRIAL_SECRET" "control") | nindent 12 }}
            {{- include "skilltrial.storeEnv" . | nindent 12 }}
            {{- include "skilltrial.secretEnv" (list . "SKILLTRIAL_JUDGE_SECRET" "judge") | nindent 12 }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: SKILLTRIAL_POD, value: "{{ .Release.Namespace }}/$(POD_NAME)"}
            - {name: SKILLTRIAL_SETTINGS, value: {{ .Release.Namespace }}/{{ .Release.Name }}-settings}
            {{- with ternary .Values.store.bundled.size .Values.store.capacity (empty .Values.store.url) }}
            - {name: SKILLTRIAL_STORE_CAPACITY, value: {{ . | quote }}}
            {{- end }}
            {{- include "skilltrial.env" $self | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: health, containerPort: 8081}
          {{- include "skilltrial.probes" (dict "path" "/healthz" "port" "health") | nindent 10 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/skilltrial}
            {{- include "skilltrial.volumeMounts" $self | nindent 12 }}
            {{- range $index, $source := .Values.sources }}
            {{- if $source.credentialsSecret }}
            - {name: source-{{ $index }}, mountPath: /etc/sources/{{ $index }}}
            {{- end }}
            {{- end }}
            {{- range $index, $folder := $logins }}
            - {name: registry-{{ $index }}, mountPath: {{ $folder | quote }}}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ .Release.Name }}-settings}}
        {{- include "skilltrial.volumes" $self | nindent 8 }}
        {{- range $index, $source := .Values.sources }}
        {{- if $source.credentialsSecret }}
        - {name: source-{{ $index }}, secret: {secretName: {{ $source.credentialsSecret | quote }}}}
        {{- end }}
        {{- end }}
        {{- range $index, $folder := $logins }}
        - {name: registry-{{ $index }}, secret: {secretName: {{ base $folder | quote }}, optional: true}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "skilltrial.labels" $self | nindent 4 }}
  ports:
    - {name: metrics, port: 9090}
    {{- if $installation.builds }}
    - {name: contexts, port: 8083}
    {{- end }}
