{{/* The pod of a Ray node, bundled or under KubeRay. */}}
{{- define "skilltrial.rayPod" -}}
{{- $self := list . "judge" -}}
automountServiceAccountToken: false
{{ include "skilltrial.pod" $self }}
volumes:
  - {name: settings, configMap: {name: {{ .Release.Name }}-settings}}
  {{- include "skilltrial.volumes" $self | nindent 2 }}
  - {name: shm, emptyDir: {medium: Memory}}
containers:
  - name: ray
    {{- include "skilltrial.container" $self | nindent 4 }}
    volumeMounts:
      {{- include "skilltrial.volumeMounts" $self | nindent 6 }}
      - {name: shm, mountPath: /dev/shm}
      # Without this file in its home, Ray asks the cloud's metadata service where it is, even with reports off.
      - {name: settings, mountPath: /tmp/ray_bootstrap_config.yaml, subPath: ray_bootstrap_config.yaml}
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
      {{- include "skilltrial.env" $self | nindent 6 }}
{{- end }}
