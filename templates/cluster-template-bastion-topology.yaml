# Generated from tests/flavor_source.py by `make generate`. Do not edit.
#
# A cluster of the ClusterClass in clusterclass-bastion.yaml, with any strategy.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureClusterIdentity
metadata:
  name: ${CLUSTER_IDENTITY_NAME}
  labels:
    clusterctl.cluster.x-k8s.io/move-hierarchy: "true"
spec:
  type: ${CLUSTER_IDENTITY_TYPE:=WorkloadIdentity}
  tenantID: ${AZURE_TENANT_ID}
  clientID: ${AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY}
  allowedNamespaces:
    list:
      - "${NAMESPACE:=default}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [192.168.0.0/16]
  topology:
    classRef:
      name: bastion
    version: ${KUBERNETES_VERSION}
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT:=1}
    workers:
      machineDeployments:
        - class: worker
          name: md-0
          replicas: ${WORKER_MACHINE_COUNT:=2}
    variables:
      - name: bastion
        value:
          strategy: ${BASTION_STRATEGY:=azureMachine}
          replicas: ${BASTION_REPLICAS:=1}
          sshPublicKeys: ${BASTION_SSH_PUBLIC_KEYS:=[]}
          # With no source, port 22 is closed until a grant opens it.
          allowedCIDRs: ${BASTION_ALLOWED_CIDRS:=[]}
          # Each grant brings a short-lived certificate, so nobody needs a key.
          access:
            certificates: true
      - name: location
        value: ${AZURE_LOCATION}
      - name: subscriptionID
        value: ${AZURE_SUBSCRIPTION_ID}
      - name: identityName
        value: ${CLUSTER_IDENTITY_NAME}
      - name: controlPlaneIdentity
        value: azure:///subscriptions/${AZURE_SUBSCRIPTION_ID}/resourceGroups/${CI_RG:=capz-ci}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/${USER_IDENTITY:=cloud-provider-user-identity}
      - name: controlPlaneVMSize
        value: ${AZURE_CONTROL_PLANE_MACHINE_TYPE}
      - name: workerVMSize
        value: ${AZURE_NODE_MACHINE_TYPE}
      - name: nodeSSHPublicKey
        value: ${AZURE_SSH_PUBLIC_KEY_B64:=""}
      - name: natGatewayName
        value: ${AZURE_NAT_GATEWAY_NAME:=${CLUSTER_NAME}-node-natgw}
