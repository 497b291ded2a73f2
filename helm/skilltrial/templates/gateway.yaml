{{- $self := list . "gateway" }}
{{- $name := printf "%s-gateway" .Release.Name }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.gateway.replicas | default 2 }}
  # A replica is told to stop only once its successor is ready, and then lives until its own trials have ended.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  template:
    metadata: {{- include "skilltrial.podMetadata" $self | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: true
      # A container's first process ignores SIGTERM until it has a handler, and would then outlive its stop by hours.
      shareProcessNamespace: true
      # The 90 s are for the calls that are still in flight after a drain, and for the last records.
      terminationGracePeriodSeconds: {{ add .Values.gateway.drainSeconds 90 }}
      {{- include "skilltrial.pod" $self | nindent 6 }}
      containers:
        - name: gateway
          {{- include "skilltrial.container" $self | nindent 10 }}
          command: [/opt/skilltrial/services/bin/python, -m, skilltrial_gateway]
          env:
            {{- include "skilltrial.secretEnv" (list . "SKILLTRIAL_SECRET" "control") | nindent 12 }}
            {{- include "skilltrial.storeEnv" . | nindent 12 }}
            - {name: SKILLTRIAL_STORE_URL, value: {{ (include "skilltrial.installation" . | fromJson).store | quote }}}
            - {name: SKILLTRIAL_DRAIN_SECONDS, value: "{{ int .Values.gateway.drainSeconds }}"}
            - {name: SKILLTRIAL_MODELS, value: {{ $name }}}
            - {name: SKILLTRIAL_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- include "skilltrial.env" $self | nindent 12 }}
          ports:
            - {name: trials, containerPort: 8080}
            - {name: probe, containerPort: 8081}
            - {name: operator, containerPort: 8082}
            {{- if (.Values.tls).secretName }}
            - {name: services-tls, containerPort: 8443}  # This name tells the operator to call with TLS.
            {{- end }}
          {{- include "skilltrial.probes" (dict "path" "/healthz" "port" "trials") | nindent 10 }}
          volumeMounts: {{- include "skilltrial.volumeMounts" $self | nindent 12 }}
      volumes: {{- include "skilltrial.volumes" $self | nindent 8 }}
---
# Replicas are reached by their own addresses. Only a gateway of the first release has ports of these names, so its
# trials keep reaching it, and no other, while it drains.
apiVersion: v1
kind: Service
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "skilltrial.labels" $self | nindent 4 }}
  ports:
    - {name: sandbox, port: 8080, targetPort: sandbox}
    - {name: control, port: 8082, targetPort: control}
---
# Each trial checks its own egress policy by trying port 8081. Policies add up, so with this one no default-deny
# policy of this namespace can close that port, and make the check pass while egress is open.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ include "skilltrial.trialNamespace" . }}}
      ports: [{protocol: TCP, port: 8080}, {protocol: TCP, port: 8081}]
    - from: [{podSelector: {}}]
      ports: [{protocol: TCP, port: 8080}, {protocol: TCP, port: 8443}]
    - from:
        - podSelector:
            matchLabels: {{- include "skilltrial.labels" (list . "operator") | nindent 14 }}
      ports: [{protocol: TCP, port: 8082}]
---
# The operator finds the replicas by watching their pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "skilltrial.metadata" (list . "gateway-watcher") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "skilltrial.metadata" (list . "gateway-watcher") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-watcher}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-operator, namespace: {{ .Release.Namespace }}}
