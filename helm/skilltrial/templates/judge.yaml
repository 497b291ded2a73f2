{{- $self := list . "judge" }}
{{- if not .Values.judge.kuberay.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  template:
    metadata: {{- include "skilltrial.podMetadata" $self | nindent 6 }}
    spec:
      terminationGracePeriodSeconds: 5
      {{- include "skilltrial.rayPod" . | nindent 6 }}
            - {name: RAY_AUTH_MODE, value: token}
            {{- include "skilltrial.secretEnv" (list . "RAY_AUTH_TOKEN" "auth_token") | nindent 12 }}
          command: [/opt/skilltrial/services/bin/python, -m, skilltrial_judge, {{ .Values.judge.replicas | quote }}]
          ports:
            - {name: serve, containerPort: 8000}
          {{- include "skilltrial.probes" (dict "path" "/-/healthz" "port" "serve" "scheme" (include "skilltrial.scheme" . | upper)) | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  # After an outage of the API server, Kubernetes may call a working pod not ready for a minute. The operator retries
  # whatever a pod that is still starting refuses.
  publishNotReadyAddresses: true
  selector: {{- include "skilltrial.labels" $self | nindent 4 }}
  ports:
    - {name: serve, port: 8000}
{{- else if (.Values.tls).secretName }}
{{- fail "tls.secretName cannot be used with judge.kuberay.enabled: KubeRay checks Ray Serve over plain HTTP" }}
{{- else }}
apiVersion: ray.io/v1
kind: RayService
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: judge
        import_path: skilltrial_judge.app:build
        args: {replicas: {{ .Values.judge.replicas }}}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token, secretName: {{ include "skilltrial.secretName" . }}}
    headGroupSpec:
      rayStartParams: {object-store-memory: "134217728"}
      template:
        metadata: {{- include "skilltrial.podMetadata" $self | nindent 10 }}
        spec: {{- include "skilltrial.rayPod" . | nindent 10 }}
    workerGroupSpecs:
      - groupName: judges
        replicas: {{ .Values.judge.kuberay.workers }}
        minReplicas: {{ .Values.judge.kuberay.workers }}
        maxReplicas: {{ .Values.judge.kuberay.workers }}
        rayStartParams: {object-store-memory: "134217728"}
        template:
          metadata: {{- include "skilltrial.podMetadata" $self | nindent 12 }}
          spec: {{- include "skilltrial.rayPod" . | nindent 12 }}
                # KubeRay's own asks for the same with wget, which the image lacks. Since Ray 2.53 its others need none.
                readinessProbe: {httpGet: {path: /-/healthz, port: 8000}, periodSeconds: 5, timeoutSeconds: 10}
{{- end }}
