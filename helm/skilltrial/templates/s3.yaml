{{- if not .Values.store.url }}
{{- $self := list . "s3" }}
{{- $bundled := .Values.store.bundled }}
{{- $name := printf "%s-s3" .Release.Name }}
{{- $claimName := printf "data-%s-0" $name }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claimName }}
{{- $claimSpec := dict "accessModes" (list "ReadWriteOnce") }}
{{- with $bundled.storageClass }}{{ $_ := set $claimSpec "storageClassName" . }}{{ end }}
{{- $template := merge (dict "resources" (dict "requests" (dict "storage" "20Gi"))) $claimSpec }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $template = (first .spec.volumeClaimTemplates).spec }}
{{- end }}
{{- if or (not $claim) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $claim) }}
# The claim is a resource of its own, because a StatefulSet's template can never grow. It outlives the release.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $claimName }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "skilltrial.allLabels" $self | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec: {{ merge (dict "resources" (dict "requests" (dict "storage" $bundled.size))) $claimSpec | toJson }}
---
{{- else if not (has (toString $bundled.size) (list $claim.spec.resources.requests.storage $template.resources.requests.storage)) }}
{{- $patch := dict "spec" (dict "resources" (dict "requests" (dict "storage" $bundled.size))) | toJson | squote }}
{{- $step := printf "kubectl patch -n %s persistentvolumeclaim %s --patch %s" .Release.Namespace $claimName $patch }}
{{- fail (printf "store.bundled.size: Helm does not own this claim. Resize it, and try again: %s" $step) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "skilltrial.labels" $self | nindent 6 }}
  template:
    metadata: {{- include "skilltrial.podMetadata" $self | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "skilltrial.pod" $self | nindent 6 }}
      containers:
        - name: minio
          {{- include "skilltrial.container" $self | nindent 10 }}
          # On a single drive, a top-level folder is a bucket.
          command: [sh, -c, "mkdir -p /data/minio/skilltrial && exec minio server --quiet {{ if (.Values.tls).secretName }}--certs-dir /etc/tls {{ end }}/data/minio"]
          env:
            - {name: MINIO_UPDATE, value: "off"}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_ROOT_USER, value: skilltrial}
            {{- include "skilltrial.secretEnv" (list . "MINIO_ROOT_PASSWORD" "s3") | nindent 12 }}
            {{- include "skilltrial.env" $self | nindent 12 }}
          ports:
            - {name: s3, containerPort: 9000}
          readinessProbe:
            httpGet: {path: /minio/health/ready, port: s3, scheme: {{ include "skilltrial.scheme" . | upper }}}
            periodSeconds: 2
            timeoutSeconds: 10
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "skilltrial.volumeMounts" $self | nindent 12 }}
      volumes: {{- include "skilltrial.volumes" $self | nindent 8 }}
  # This only leads to the claim of that name. It may never change, so an earlier release's is repeated as it stands.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{ toJson $template }}
---
apiVersion: v1
kind: Service
metadata: {{- include "skilltrial.metadata" $self | nindent 2 }}
spec:
  # There is no other pod to turn to, so waiting for the probe would only make each restart last longer.
  publishNotReadyAddresses: true
  selector: {{- include "skilltrial.labels" $self | nindent 4 }}
  ports:
    - {name: s3, port: 9000}
{{- end }}
