{{- if (.Values.viewer).url }}
{{- $viewer := .Values.viewer }}
{{- $self := list . "viewer" }}
{{- $name := printf "%s-viewer" .Release.Name }}
{{- if not .Values.records.enabled }}{{ fail "viewer.url needs records.enabled" }}{{ end }}
{{- $secret := required "viewer.url needs viewer.proxySecret: see docs/evidence.md" $viewer.proxySecret }}
{{- $settings := pick $viewer "userHeader" "groupsHeader" "usernamePrefix" "groupsPrefix" }}
{{- $_ := set $settings "group" (include "skilltrial.recordsGroup" .) }}
{{- $_ := set $settings "keyFile" "/etc/proxy/key" }}
{{- $_ := set $settings "watchNamespaces" .Values.watchNamespaces }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $viewer.replicas }}
  selector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  template:
    metadata: {{- include "skilltrial.podMetadata" $self | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "skilltrial.pod" $self | nindent 6 }}
      containers:
        - name: viewer
          {{- include "skilltrial.container" $self | nindent 10 }}
          command: [/opt/skilltrial/services/bin/python, -m, skilltrial_records.viewer]
          env:
            - {name: SKILLTRIAL_SETTINGS, value: {{ toJson $settings | quote }}}
            {{- include "skilltrial.env" $self | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: health, containerPort: 8081}
          {{- include "skilltrial.probes" (dict "path" "/healthz" "port" "health") | nindent 10 }}
          volumeMounts:
            - {name: proxy, mountPath: /etc/proxy, readOnly: true}
            {{- include "skilltrial.volumeMounts" $self | nindent 12 }}
      volumes:
        - {name: proxy, secret: {secretName: {{ $secret | quote }}, items: [{key: key, path: key}]}}
        {{- include "skilltrial.volumes" $self | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "skilltrial.labels" $self | nindent 4 }}
  ports:
    - {name: http, port: 8080}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
{{- /* It reads records as any user does: by its right to the resources. */}}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" (print $name "-resources") "labels" (include "skilltrial.commonLabels" $ | fromJson) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [skilltrial.dev], resources: [skillevaluations, skillsweeps], verbs: [get]}
  - {apiGroups: [{{ $settings.group }}], resources: [skillrecords], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- if (.Values.networkPolicies).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 8080}]
      {{- with $viewer.proxyPeers }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
