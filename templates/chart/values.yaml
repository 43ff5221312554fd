# Generated from capz_bastion/install by `make generate`. Do not edit.
# With its tag or digest. None is published: build your own.
image: localhost/capz-bastion:0.1.0
# Empty takes Kubernetes's default.
imagePullPolicy: ''
# Such as [{name: registry}].
imagePullSecrets: []
# One leads and the others wait. With 0, no grant ends.
replicas: 2
# The container's requests and limits.
resources:
  requests:
    cpu: 50m
    memory: 256Mi
# Yours are added to these.
nodeSelector:
  kubernetes.io/os: linux
# As in a Pod's spec.
tolerations: []
# As in a Pod's spec.
affinity: {}
# Yours replace these.
topologySpreadConstraints:
- maxSkew: 1
  topologyKey: kubernetes.io/hostname
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels:
      app.kubernetes.io/name: capz-bastion
# As in a Pod's spec.
priorityClassName: ''
# More labels for the Pods.
podLabels: {}
# Annotations for the Pods.
podAnnotations: {}
# Serve only this namespace, with Roles instead of ClusterRoles.
watchNamespace: ''
# Serve only clusters whose cluster.x-k8s.io/watch-filter label has this value.
watchFilter: ''
# More flags for `capz-bastion run`, such as [--azure-budget=0.5].
extraArgs: []
# Install and upgrade the CRDs and the admission policy. auto: unless watchNamespace is set.
crds: auto
# Create the on-call, approver and auditor roles. Only one release can own them.
rolesForPeople: true
# A proxy for Azure. The API server and a node's managed identity are reached directly.
proxy:
  # Such as http://proxy.example.com:3128. One with a password goes into a Secret.
  url: ''
  # Or a Secret, whose key `url` holds it. Not both.
  secret: ''
  # Hosts and domains to reach directly. Ranges of addresses are not supported.
  noProxy: []
# More CAs to trust for Azure, such as that of a proxy that inspects TLS.
ca:
  # A ConfigMap in the release's namespace.
  configMap: ''
  # Its key that holds the certificates, in PEM.
  key: ca.crt
# A PodMonitor for the controller's metrics.
podMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  # The labels by which your Prometheus selects it.
  labels: {}
  # Such as 30s. Empty takes Prometheus's own.
  interval: ''
# A PrometheusRule with the alerts.
alerts:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  # The labels by which your Prometheus selects it.
  labels: {}
