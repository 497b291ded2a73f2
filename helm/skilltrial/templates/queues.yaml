{{- /* Kueue looks for a pod's LocalQueue in the pod's namespace, so a team's own cannot serve its trials. */ -}}
{{- $queues := list }}
{{- range .Values.namespaceBudgets }}{{ $queues = append $queues .clusterQueue }}{{ end }}
{{- range $queues | compact | uniq }}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: {{ . | quote }}
  namespace: {{ include "skilltrial.trialNamespace" $ }}
  labels: {{ include "skilltrial.commonLabels" $ }}
spec: {clusterQueue: {{ . | quote }}}
{{- end }}
