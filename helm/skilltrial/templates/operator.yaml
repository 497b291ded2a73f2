{{- $self := list . "operator" }}
{{- $installation := include "skilltrial.installation" . | fromJson }}
{{- $logins := list }}
{{- range $installation.profiles }}
{{- with (.registry).loginFile }}{{ $logins = append $logins (dir .) | uniq }}{{ end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  # One operator counts the slots. A second, as when a node is lost, waits for its Lease.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "skilltrial.labels" $self | nindent 8 }}
      annotations:
        checksum/settings: {{ include "skilltrial.installation" . | sha256sum }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      {{- include "skilltrial.podDefaults" . | nindent 6 }}
      containers:
        - name: operator
          {{- include "skilltrial.containerDefaults" . | nindent 10 }}
          command: [/opt/skilltrial/operator/bin/python, -m, skilltrial_operator]
          env:
            {{- include "skilltrial.serviceEnv" . | nindent 12 }}
            {{- include "skilltrial.secretEnv" (list . "SKILLTRIAL_JUDGE_SECRET" "judge") | nindent 12 }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: SKILLTRIAL_POD, value: "{{ .Release.Namespace }}/$(POD_NAME)"}
            {{- with .Values.operator.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
            failureThreshold: 6
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/skilltrial}
            - {name: tmp, mountPath: /tmp}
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
        - {name: tmp, emptyDir: {}}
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
