{{- if .Values.records.enabled }}
{{- $self := list . "records" }}
{{- $name := printf "%s-records" .Release.Name }}
{{- $viewer := .Values.records.viewer }}
{{- $selector := printf "app.kubernetes.io/instance=%s,app.kubernetes.io/component=records" .Release.Name }}
{{- $settings := dict "namespace" .Release.Namespace "name" $name "selector" $selector "watchNamespaces" .Values.watchNamespaces }}
{{- $_ := set $settings "store" (include "skilltrial.installation" . | fromJson).store }}
{{- $_ := set $settings "group" (include "skilltrial.recordsGroup" .) }}
{{- $_ := set $settings "clusterRole" (include "skilltrial.recordsRole" .) }}
{{- if $viewer.url }}
{{- $_ := required "records.viewer.url needs records.viewer.proxySecret: see docs/evidence.md" $viewer.proxySecret }}
{{- $_ := set $settings "viewer" (omit $viewer "url" "proxySecret") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.records.replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  template:
    metadata: {{- include "skilltrial.podMetadata" $self | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "skilltrial.pod" $self | nindent 6 }}
      containers:
        - name: records
          {{- include "skilltrial.container" $self | nindent 10 }}
          command: [/opt/skilltrial/services/bin/python, -m, skilltrial_records]
          env:
            - {name: SKILLTRIAL_RECORDS, value: {{ toJson $settings | quote }}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- if $viewer.url }}
            - {name: SKILLTRIAL_PROXY_KEY, valueFrom: {secretKeyRef: {name: {{ $viewer.proxySecret | quote }}, key: key}}}
            {{- end }}
            {{- include "skilltrial.storeEnv" . | nindent 12 }}
            {{- include "skilltrial.env" $self | nindent 12 }}
          ports:
            - {name: api, containerPort: 10250}
            - {name: viewer, containerPort: 8080}
            - {name: health, containerPort: 8081}
          {{- include "skilltrial.probes" (dict "path" "/healthz" "port" "health") | nindent 10 }}
          volumeMounts: {{- include "skilltrial.volumeMounts" $self | nindent 12 }}
      volumes: {{- include "skilltrial.volumes" $self | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "skilltrial.labels" $self | nindent 4 }}
  ports:
    - {name: api, port: 443, targetPort: api}
    {{- if $viewer.url }}
    - {name: viewer, port: 8080}
    {{- end }}
---
# The service puts its certificate here.
apiVersion: v1
kind: Secret
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "skilltrial.metadata" $self | nindent 2 }}
  annotations: {{ toJson .Values.records.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, update]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}  # A replica that stops looks whether it is the last.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
{{- end }}
