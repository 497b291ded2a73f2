# kubectl create namespace models && kubectl -n models apply -f examples/vllm.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: vllm}
spec:
  selector: {matchLabels: {app: vllm}}
  template:
    metadata: {labels: {app: vllm}}
    spec:
      enableServiceLinks: false  # the Service would set VLLM_PORT, which vLLM reads as its own setting
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: vllm
          image: vllm/vllm-openai:latest  # pin a version, so that results stay comparable
          args: [Qwen/Qwen3-8B, --enable-auto-tool-choice, --tool-call-parser=hermes, --reasoning-parser=qwen3]
          env: [{name: VLLM_NO_USAGE_STATS, value: "1"}]
          resources: {limits: {nvidia.com/gpu: 1}}
          readinessProbe: {httpGet: {path: /health, port: 8000}}
          volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
      volumes: [{name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 2Gi}}]
---
apiVersion: v1
kind: Service
metadata: {name: vllm}
spec:
  selector: {app: vllm}
  ports: [{port: 8000}]
