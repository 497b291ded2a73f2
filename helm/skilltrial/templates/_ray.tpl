{{/* The pod of a Ray node, bundled or under KubeRay. */}}
{{- define "skilltrial.rayPod" -}}
automountServiceAccountToken: false
{{ include "skilltrial.podDefaults" . }}
volumes:
  - {name: settings, configMap: {name: {{ .Release.Name }}-settings}}
  - {name: home, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
  - {name: shm, emptyDir: {medium: Memory}}
containers:
  - name: ray
    {{- include "skilltrial.containerDefaults" . | nindent 4 }}
    resources: {{- toYaml .Values.judge.resources | nindent 6 }}
    volumeMounts:
      - {name: home, mountPath: /home/agent}
      - {name: tmp, mountPath: /tmp}
      - {name: shm, mountPath: /dev/shm}
      # Without this file Ray asks the cloud's metadata service where it is, even with usage reports off.
      - {name: settings, mountPath: /home/agent/ray_bootstrap_config.yaml, subPath: ray_bootstrap_config.yaml}
    env:
      - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
      # On a busy node the proxy needs more than the default 5 s, and Serve then fails to start.
      - {name: RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S, value: "60"}
      # Fewer changes of thread for each request.
      - {name: RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP, value: "0"}
      - {name: RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD, value: "0"}
      - {name: RAY_SERVE_FREEZE_GC_ON_STARTUP, value: "1"}
      - {name: SKILLTRIAL_GATEWAY, value: "http://{{ .Release.Name }}-gateway:8080"}
      {{- include "skilltrial.secretEnv" (list . "SKILLTRIAL_SECRET" "judge") | nindent 6 }}
{{- end }}
