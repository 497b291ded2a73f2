apiVersion: v1
kind: ConfigMap
metadata: {{- include "skilltrial.metadata" (list . "settings") | nindent 2 }}
data:
  installation.json: | {{- include "skilltrial.installation" . | nindent 4 }}
  ray_bootstrap_config.yaml: "{}"
