# The services' image, built from the repository's Dockerfile.
image:
  repository: skilltrial
  tag: ""  # the chart's appVersion
  digest: ""  # sha256:...
  pullPolicy: IfNotPresent
  pullSecrets: []  # names; they must exist in the trial namespace too

# Trials run in this one, built with `--target trial`, or with `--target trial-agents` for the agent CLIs.
# If nothing is set here and the nodes cannot pull TAG-trial, trials run in the services' image.
trialImage:
  repository: ""  # that of `image`
  tag: ""  # that of `image`, followed by -trial
  digest: ""

# The models that manifests may name. At least one is required.
models: {}
#  sonnet:
#    model: anthropic/claude-sonnet-5-5          # a litellm name
#    apiKeySecret: {name: anthropic, key: key}   # in the release's namespace
#    namespaces: ["team-*"]                      # default: all
#    limits: {concurrentCalls: 32, requestsPerMinute: 1000, tokensPerMinute: 400000}   # agents and judges together
#  qwen:
#    model: Qwen/Qwen3-8B                        # with baseUrl: the server's own name for it
#    baseUrl: http://vllm.models:8000/v1         # any OpenAI-compatible server
#    price: {input: 0.1, output: 0.4}            # dollars per million tokens; also cachedInput, cacheWrite
#    protocols: [chat, messages, responses]      # what it speaks; default: chat. litellm translates the rest
#    synthetic: false                            # true marks results as those of a scripted stand-in
#    maxOutputTokens: 8192
#    temperature: 0.7
#    reasoningEffort: low                        # none, minimal, low, medium, high, xhigh or max
#    params: {top_p: 0.9}                        # further fields of every request
#    headers: {X-Team: platform}
#    headerSecrets: {X-Gateway-Key: {name: gateway, key: key}}
#  azure:
#    model: azure/my-deployment
#    litellm: {api_base: https://example.openai.azure.com}   # further arguments for litellm

# Trial pods at once, in the whole cluster.
concurrency: 32

# The namespaces whose resources this release serves. Empty: all. With a list, it gets no right beyond them.
watchNamespaces: []
# Set to false where an administrator applies crds/, or another release owns them.
installCrds: true

# Limits for each matching namespace on its own. The first match applies.
namespaceBudgets: []
#  - namespaces: ["team-*"]
#    concurrency: 16   # trial pods at once
#    gpus: 4           # held by its trials at once; 0 for none
#    clusterQueue: research   # its trials wait in this Kueue ClusterQueue, whatever their profile's queue
#    usd: 500          # a hard cap for each period
#    period: month     # or week, or day; in UTC

# Where manifests may take skills from, besides ConfigMaps of their own namespace. The longest prefix wins.
sources:
  - prefix: https://github.com
  - prefix: https://gitlab.com
#  - prefix: https://github.com/acme
#    credentialsSecret: acme-git   # keys: username, password (a token)
#    namespaces: [team-a]
#  - prefix: s3://acme-skills      # read with the store's credentials

sandbox:
  # Trial pods run here, apart from every Secret. Default: RELEASE-trials.
  namespace: ""
  # If false, label it pod-security.kubernetes.io/enforce=restricted, or baseline if a profile grants root.
  createNamespace: true
  # Every profile starts from `default`.
  profiles:
    default:
      image: ""  # `trialImage`, or one built on it
      images: []  # patterns of the images that a manifest may name, such as registry.example/team/*
      env: {}  # variables for every trial; they are not secret
      secretEnv: {}  # such as HF_TOKEN: {name: hugging-face, key: key}, from the trial namespace. Agents can read them.
      network: gateway  # or internet (public addresses too), or open (no policy and no check)
      hosts: []  # with network: gateway, sandboxes reach these through it: api.example.com, "*.example.com", mock.team-a:8000
      graderHosts: []  # only a skill's own graders and tests reach these
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 2Gi, ephemeral-storage: 2Gi}
      pod: {}  # as services.pod, and resourceClaims
      gpus: null  # what a pod counts for in a budget. Default: the GPUs in `resources`, and one for each claim.
      labels: {}
      annotations: {}
      volumes: []  # Claims, ConfigMaps and Secrets must be in the trial namespace.
      volumeMounts: []  # read-only, unless the volume is the pod's own or the mount says `readOnly: false`
      queue: ""  # a Kueue LocalQueue in the trial namespace
      namespaces: ["*"]
      root: false  # cases that ask for it run as root on a writable filesystem
      userNamespace: preferred  # for those pods: if the node has them; or required, or never
      maxCaseMemory: 8Gi  # a case that asks for more than resources.limits.memory gets it, up to this
      # The images that cases bring, tagged by content.
      registry:
        repository: ""  # such as registry.example/trials, with http:// if it has no TLS. A namespace uses REPOSITORY/NAMESPACE.
        shared: false  # true: all of the profile's namespaces use the repository itself, and so trust each other
        pullSecret: ""  # a docker-registry Secret that may only pull, in both the release's and the trial namespace
        builds: false  # Jobs build the images that it lacks
        pushSecret: ""  # their docker-registry Secret, in the namespace of builds
#    gpu:
#      resources: {limits: {nvidia.com/gpu: 1}}
#      pod: {tolerations: [{key: nvidia.com/gpu, operator: Exists}]}

# These apply if a profile sets registry.builds. The Jobs run rootless Buildah.
builds:
  namespace: ""  # default: RELEASE-builds
  createNamespace: true  # if false, label it pod-security.kubernetes.io/enforce=privileged
  concurrency: 2  # Jobs at once, in the whole cluster
  timeoutSeconds: 7200  # a build has an hour, or what its task asks for up to this
  image: ""  # the chart's image, or one built on it
  env: {}  # such as HTTPS_PROXY or PIP_INDEX_URL. Every step gets them, and images record them: they are not secret.
  registriesConf: ""  # more of containers-registries.conf, such as a mirror of docker.io
  egress: []  # NetworkPolicy rules for private addresses, such as the registry's. Public ones are open.
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 8Gi, ephemeral-storage: 40Gi}
  pod: {}  # as in a profile

store:
  # s3://bucket/folder. Empty: a bundled single-node MinIO.
  url: ""
  endpoint: ""  # for a server other than AWS
  region: us-east-1
  # Keys: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY. Empty: workload identity, through the service accounts below.
  credentialsSecret: ""
  capacity: ""  # how much it may hold, such as 500Gi, for the alert
  bundled:
    size: 20Gi
    storageClass: ""  # the cluster's default
    resources:
      requests: {cpu: 50m, memory: 256Mi}

# For all services. The operator, gateway, judge, records, viewer and store.bundled each take the same keys, on top of these.
services:
  # nodeSelector, tolerations, affinity, topologySpreadConstraints, priorityClassName, runtimeClassName, schedulerName,
  # hostAliases, dnsPolicy and dnsConfig. By default a service's replicas prefer different nodes.
  pod: {}
  podLabels: {}
  podAnnotations: {}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  caConfigMap: ""  # PEM files with further certificate authorities to trust. Builds use a copy in their namespace.
  disruptionBudget: {enabled: true, maxUnavailable: 1}

# Labels for all that the chart makes but the CRDs, and for the pods of trials and builds.
commonLabels: {}

# The user and group of the services and of trials. With `auto` the cluster chooses, as OpenShift must.
userId: 10001

# For the services' calls to what is outside the cluster, and for builds.
proxy:
  https: ""  # such as http://proxy.example:3128
  http: ""
  noProxy: []  # further hosts and domains; the cluster's own are known

# TLS between the operator, the gateway, the judge and the bundled store.
tls:
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager makes. Its DNS names are `skilltrial` and RELEASE-s3.
  secretName: ""

# Who may call the operator, the judge and the bundled store.
networkPolicies:
  enabled: true
  metricsClients: []  # NetworkPolicy peers that may read the metrics. Empty: all.
  storeClients: []  # peers besides the services, such as a Job that makes backups

operator:
  replicas: 1  # one acts, and any others stand by
  serviceAccountAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}

gateway:
  replicas: 2
  # A replica that is told to stop lives until its trials have ended, at most so long.
  drainSeconds: 21600
  serviceAccountAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 384Mi}

judge:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 1536Mi}
  # A RayService instead of the bundled single-node Ray. Needs the KubeRay operator, 1.6 or later.
  kuberay:
    enabled: false
    workers: 1

# Teams read their own records through the Kubernetes API. It needs the aggregation layer.
records:
  enabled: true
  replicas: 2
  clusterRights: null  # default: true, unless watchNamespaces is set
  callers: [system:authenticated]  # groups that may call it; their rights to evaluations and sweeps decide what they get
  serviceAccountAnnotations: {}
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# The viewer, behind your own sign-in proxy. Its users have the rights that the cluster gives their names and groups.
viewer:
  url: ""  # where users reach the proxy, such as https://skills.example.com. Empty: no viewer.
  proxySecret: ""  # a Secret whose `key` the proxy sends
  proxyPeers: []  # NetworkPolicy peers that may call the viewer. Empty: all.
  userHeader: X-Forwarded-Email
  groupsHeader: ""
  usernamePrefix: ""
  groupsPrefix: ""
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 512Mi}

monitoring:
  dashboards: true  # a ConfigMap for Grafana's sidecar
  dashboardLabels: {grafana_dashboard: "1"}
  # These two need the Prometheus operator, and carry `labels` for it to select them by.
  serviceMonitor: false
  alerts: false
  labels: {}

# The services know each other by generated secrets. To give your own, name a Secret with control, judge, auth_token and s3.
internalSecret: ""
