# A jump VM with no key and no standing source: each person gets in with a grant of their own.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: people
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AzureCluster
    name: people
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata:
  name: people
spec:
  location: eastus
  subscriptionID: 00000000-0000-4000-8000-000000000001
  identityRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: AzureClusterIdentity
    namespace: default
    name: sandbox
---
apiVersion: bastion.cluster.x-k8s.io/v1alpha1
kind: Bastion
metadata:
  name: people
spec:
  clusterName: people
  azureMachine: {}
  access:
    certificates: true
    # For nodes that run today. It makes whoever may create a grant root on them.
    # Leave it out once they all have the patch from `capz-bastion trust people`.
    nodeLogin: RunCommand
    requireReason: true
    maxDuration: 4h
    grantableCIDRs: [203.0.113.0/24]
