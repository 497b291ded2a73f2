{{- if .Values.records.enabled }}
{{- $self := list . "records" }}
{{- $name := printf "%s-records" .Release.Name }}
{{- $selector := printf "app.kubernetes.io/instance=%s,app.kubernetes.io/component=records" .Release.Name }}
{{- $settings := dict "namespace" .Release.Namespace "name" $name "selector" $selector "watchNamespaces" .Values.watchNamespaces }}
{{- $_ := set $settings "store" (include "skilltrial.installation" . | fromJson).store }}
{{- $_ := set $settings "group" (include "skilltrial.recordsGroup" .) }}
{{- $_ := set $settings "clusterRole" (include "skilltrial.recordsRole" .) }}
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
            - {name: SKILLTRIAL_SETTINGS, value: {{ toJson $settings | quote }}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- include "skilltrial.storeEnv" . | nindent 12 }}
            {{- include "skilltrial.env" $self | nindent 12 }}
          ports:
            - {name: api, containerPort: 10250}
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
{{- if (.Values.networkPolicies).enabled }}
---
# No policy can select the API server. The service knows it by its client certificate.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 10250}]
{{- end }}
{{- end }}
