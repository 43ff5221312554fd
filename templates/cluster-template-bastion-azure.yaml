# Generated from tests/flavor_source.py by `make generate`. Do not edit.
#
# A cluster behind Azure Bastion. It works on CAPZ's own CRDs.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  bastionSpec:
    # CAPZ allows no later change to any of this.
    azureBastion:
      sku: Standard
      enableTunneling: true
      subnet:
        name: AzureBastionSubnet
        role: bastion
        cidrBlocks: [10.255.255.192/26]
        # capz-bastion creates it, and CAPZ waits for it.
        securityGroup:
          name: ${CLUSTER_NAME}-azure-bastion-nsg
  location: ${AZURE_LOCATION}
  subscriptionID: ${AZURE_SUBSCRIPTION_ID}
  identityRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: AzureClusterIdentity
    name: ${CLUSTER_IDENTITY_NAME}
  resourceGroup: ${AZURE_RESOURCE_GROUP:=${CLUSTER_NAME}}
  networkSpec:
    vnet:
      name: ${AZURE_VNET_NAME:=${CLUSTER_NAME}-vnet}
    subnets:
      - name: control-plane-subnet
        role: control-plane
        securityGroup:
          name: ${CLUSTER_NAME}-controlplane-nsg
          securityRules:
            # Without a rule for port 22, CAPZ adds one that admits the whole internet.
            - name: allow_ssh_from_vnet
              description: SSH from inside the virtual network
              priority: 2200
              direction: Inbound
              action: Allow
              protocol: Tcp
              source: VirtualNetwork
              sourcePorts: "*"
              destination: "*"
              destinationPorts: "22"
            - name: allow_apiserver
              description: The Kubernetes API
              priority: 2201
              direction: Inbound
              action: Allow
              protocol: Tcp
              source: "*"
              sourcePorts: "*"
              destination: "*"
              destinationPorts: "6443"
      - name: node-subnet
        role: node
        natGateway:
          # No other cluster in the namespace may use this name, and CAPZ allows no change to it.
          name: ${AZURE_NAT_GATEWAY_NAME:=${CLUSTER_NAME}-node-natgw}
---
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
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AzureCluster
    name: ${CLUSTER_NAME}
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      vmSize: ${AZURE_CONTROL_PLANE_MACHINE_TYPE}
      sshPublicKey: ${AZURE_SSH_PUBLIC_KEY_B64:=""}
      osDisk: {osType: Linux, diskSizeGB: 128}
      dataDisks:
        - {nameSuffix: etcddisk, lun: 0, diskSizeGB: 256}
      # The Azure cloud provider runs on these nodes, as this identity.
      identity: UserAssigned
      userAssignedIdentities:
        - providerID: azure:///subscriptions/${AZURE_SUBSCRIPTION_ID}/resourceGroups/${CI_RG:=capz-ci}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/${USER_IDENTITY:=cloud-provider-user-identity}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  version: ${KUBERNETES_VERSION}
  replicas: ${CONTROL_PLANE_MACHINE_COUNT:=1}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    clusterConfiguration:
      controllerManager:
        extraArgs:
          - {name: cloud-provider, value: external}
          - {name: allocate-node-cidrs, value: "false"}
          - {name: cluster-name, value: "${CLUSTER_NAME}"}
      etcd:
        local:
          dataDir: /var/lib/etcddisk/etcd
    initConfiguration:
      nodeRegistration:
        name: '{{ ds.meta_data["local_hostname"] }}'
        kubeletExtraArgs:
          - {name: cloud-provider, value: external}
      timeouts:
        controlPlaneComponentHealthCheckSeconds: 1200
    joinConfiguration:
      nodeRegistration:
        name: '{{ ds.meta_data["local_hostname"] }}'
        kubeletExtraArgs:
          - {name: cloud-provider, value: external}
      timeouts:
        controlPlaneComponentHealthCheckSeconds: 1200
    diskSetup:
      partitions:
        - {device: /dev/disk/azure/scsi1/lun0, tableType: gpt, layout: true, overwrite: false}
      filesystems:
        - device: /dev/disk/azure/scsi1/lun0
          label: etcd_disk
          filesystem: ext4
          extraOpts: [-E, "lazy_itable_init=1,lazy_journal_init=1"]
    mounts:
      - [LABEL=etcd_disk, /var/lib/etcddisk]
    files:
      - path: /etc/kubernetes/azure.json
        owner: root:root
        permissions: "0644"
        contentFrom:
          secret:
            name: ${CLUSTER_NAME}-control-plane-azure-json
            key: control-plane-azure.json
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  template:
    spec:
      vmSize: ${AZURE_NODE_MACHINE_TYPE}
      sshPublicKey: ${AZURE_SSH_PUBLIC_KEY_B64:=""}
      osDisk: {osType: Linux, diskSizeGB: 128}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: '{{ ds.meta_data["local_hostname"] }}'
          kubeletExtraArgs:
            - {name: cloud-provider, value: external}
      files:
        - path: /etc/kubernetes/azure.json
          owner: root:root
          permissions: "0644"
          contentFrom:
            secret:
              name: ${CLUSTER_NAME}-md-0-azure-json
              key: worker-node-azure.json
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT:=2}
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-md-0
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-md-0
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureMachineTemplate
        name: ${CLUSTER_NAME}-md-0
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-md-0
