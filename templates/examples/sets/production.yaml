# A jump VM for every production cluster. It runs only while someone holds a grant.
apiVersion: bastion.cluster.x-k8s.io/v1alpha1
kind: BastionSet
metadata:
  name: production
spec:
  namespaceSelector: {}
  clusterSelector:
    matchLabels:
      env: prod
  maxUnavailable: 10%
  template:
    spec:
      azureMachine:
        onDemand:
          idleAfter: 30m
      access:
        certificates: true
