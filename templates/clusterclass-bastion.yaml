# Generated from tests/flavor_source.py by `make generate`. Do not edit.
#
# The ClusterClass of the bastion-topology flavor. It holds no clusterctl variable.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureClusterTemplate
metadata:
  name: bastion
spec:
  template:
    spec:
      location: set-by-patch
      subscriptionID: set-by-patch
      identityRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: AzureClusterIdentity
        name: set-by-patch
      networkSpec:
        subnets:
          - name: control-plane-subnet
            role: control-plane
            securityGroup:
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
              # For clusters without natGatewayName. CAPZ allows no change to an applied template.
              name: node-nat-gateway
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: bastion-control-plane
spec:
  template:
    spec:
      vmSize: set-by-patch
      osDisk: {osType: Linux, diskSizeGB: 128}
      dataDisks:
        - {nameSuffix: etcddisk, lun: 0, diskSizeGB: 256}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: bastion-control-plane
spec:
  template:
    spec:
      kubeadmConfigSpec:
        clusterConfiguration:
          controllerManager:
            extraArgs:
              - {name: cloud-provider, value: external}
              - {name: allocate-node-cidrs, value: "false"}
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
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: bastion-worker
spec:
  template:
    spec:
      vmSize: set-by-patch
      osDisk: {osType: Linux, diskSizeGB: 128}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: bastion-worker
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: '{{ ds.meta_data["local_hostname"] }}'
          kubeletExtraArgs:
            - {name: cloud-provider, value: external}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: bastion
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: AzureClusterTemplate
      name: bastion
    # Azure's resource group and vnet are named after the AzureCluster.
    naming:
      template: "{{ .cluster.name }}"
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: bastion-control-plane
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: AzureMachineTemplate
        name: bastion-control-plane
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: bastion-worker
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureMachineTemplate
            name: bastion-worker
  variables:
    - name: bastion
      required: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            strategy:
              description: The way in. CAPZ allows no change away from azureBastion.
              type: string
              enum: [azureMachine, controlPlaneNode, azureBastion]
              default: azureMachine
            allowedCIDRs:
              description: Who may reach port 22. With none, only a grant opens it.
              type: array
              items: {type: string, maxLength: 100}
              maxItems: 1000
              default: []
            sshPublicKeys:
              description: Keys for the jump VMs. Without certificates, defaults to the nodes' key.
              type: array
              items: {type: string}
              maxItems: 200
              default: []
            replicas:
              description: How many jump VMs.
              type: integer
              minimum: 0
              maximum: 10
              default: 1
            # It has no default, so a new version of this class replaces nobody's nodes.
            access:
              description: As in a Bastion. Changing certificates replaces every node.
              type: object
              properties:
                certificates: {type: boolean, default: false}
                nodeLogin: {type: string, enum: [Preinstalled, RunCommand]}
                requireReason: {type: boolean}
                requireApproval: {type: boolean}
                maxDuration: {type: string, maxLength: 21}
                grantableCIDRs:
                  type: array
                  items: {type: string, maxLength: 100}
                  maxItems: 200
          x-kubernetes-validations:
            - rule: self.strategy != 'azureBastion' || size(self.allowedCIDRs) == 0
              message: allowedCIDRs can't restrict an Azure Bastion that CAPZ builds
            - rule: self.strategy == 'azureMachine' || size(self.sshPublicKeys) == 0
              message: sshPublicKeys is only for the azureMachine strategy
    - name: location
      required: true
      schema:
        openAPIV3Schema:
          description: The Azure region.
          type: string
          minLength: 1
    - name: subscriptionID
      required: true
      schema:
        openAPIV3Schema:
          description: The Azure subscription.
          type: string
          minLength: 1
    - name: identityName
      required: true
      schema:
        openAPIV3Schema:
          description: The AzureClusterIdentity.
          type: string
          minLength: 1
    - name: controlPlaneIdentity
      required: true
      schema:
        openAPIV3Schema:
          description: The cloud provider's managed identity.
          type: string
          minLength: 1
    - name: controlPlaneVMSize
      required: true
      schema:
        openAPIV3Schema:
          description: The control plane's VM size.
          type: string
          minLength: 1
    - name: workerVMSize
      required: true
      schema:
        openAPIV3Schema:
          description: The workers' VM size.
          type: string
          minLength: 1
    - name: nodeSSHPublicKey
      required: true
      schema:
        openAPIV3Schema:
          description: A key that logs in to nodes, in base64. It may be empty.
          type: string
    - name: natGatewayName
      required: false
      schema:
        openAPIV3Schema:
          description: >-
            Give each new cluster in the namespace its own, such as <cluster>-node-natgw. CAPZ
            allows no change to it, so leave it out for a cluster whose gateway is node-nat-gateway.
          type: string
  patches:
    - name: azureMachine
      enabledIf: '{{ eq .bastion.strategy "azureMachine" }}'
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/bastionSpec
              value: {azureMachine: {}}
            - op: add
              path: /spec/template/spec/bastionSpec/azureMachine/allowedCIDRs
              valueFrom: {variable: bastion.allowedCIDRs}
            - op: add
              path: /spec/template/spec/bastionSpec/azureMachine/sshPublicKeys
              valueFrom: {variable: bastion.sshPublicKeys}
            - op: add
              path: /spec/template/spec/bastionSpec/azureMachine/replicas
              valueFrom: {variable: bastion.replicas}
    - name: controlPlaneNode
      enabledIf: '{{ eq .bastion.strategy "controlPlaneNode" }}'
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/bastionSpec
              value: {controlPlaneNode: {}}
            - op: add
              path: /spec/template/spec/bastionSpec/controlPlaneNode/allowedCIDRs
              valueFrom: {variable: bastion.allowedCIDRs}
    - name: azureBastion
      enabledIf: '{{ eq .bastion.strategy "azureBastion" }}'
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/bastionSpec
              valueFrom:
                template: |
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
                        name: {{ .builtin.cluster.name }}-azure-bastion-nsg
    - name: access
      enabledIf: '{{ if .bastion.access }}true{{ end }}'
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/bastionSpec/access
              valueFrom: {variable: bastion.access}
    - name: natGatewayName
      enabledIf: '{{ if .natGatewayName }}true{{ end }}'
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            # All of the template's subnets again, because a patch can't reach the second.
            - op: replace
              path: /spec/template/spec/networkSpec/subnets
              valueFrom:
                template: |
                  - name: control-plane-subnet
                    role: control-plane
                    securityGroup:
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
                      name: "{{ .natGatewayName }}"
    - name: placement
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureClusterTemplate
            matchResources:
              infrastructureCluster: true
          jsonPatches:
            - op: replace
              path: /spec/template/spec/location
              valueFrom: {variable: location}
            - op: replace
              path: /spec/template/spec/subscriptionID
              valueFrom: {variable: subscriptionID}
            - op: replace
              path: /spec/template/spec/identityRef/name
              valueFrom: {variable: identityName}
            - op: add
              path: /spec/template/spec/networkSpec/subnets/0/securityGroup/name
              valueFrom:
                template: |
                  {{ .builtin.cluster.name }}-controlplane-nsg
    - name: controlPlaneVMs
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureMachineTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: replace
              path: /spec/template/spec/vmSize
              valueFrom: {variable: controlPlaneVMSize}
            - op: add
              path: /spec/template/spec/identity
              value: UserAssigned
            - op: add
              path: /spec/template/spec/userAssignedIdentities
              valueFrom:
                template: |
                  - providerID: "{{ .controlPlaneIdentity }}"
    - name: workerVMs
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureMachineTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: replace
              path: /spec/template/spec/vmSize
              valueFrom: {variable: workerVMSize}
    - name: controlPlaneKey
      enabledIf: '{{ if .nodeSSHPublicKey }}true{{ end }}'
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureMachineTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/sshPublicKey
              valueFrom: {variable: nodeSSHPublicKey}
    - name: workerKey
      enabledIf: '{{ if .nodeSSHPublicKey }}true{{ end }}'
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureMachineTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/sshPublicKey
              valueFrom: {variable: nodeSSHPublicKey}
    - name: controlPlaneConfig
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/controllerManager/extraArgs/-
              valueFrom:
                template: |
                  {name: cluster-name, value: "{{ .builtin.cluster.name }}"}
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/files
              valueFrom:
                template: |
                  - path: /etc/kubernetes/azure.json
                    owner: root:root
                    permissions: "0644"
                    contentFrom:
                      secret:
                        name: {{ .builtin.controlPlane.machineTemplate.infrastructureRef.name }}-azure-json
                        key: control-plane-azure.json
    - name: workerConfig
      definitions:
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/files
              valueFrom:
                template: |
                  - path: /etc/kubernetes/azure.json
                    owner: root:root
                    permissions: "0644"
                    contentFrom:
                      secret:
                        name: {{ .builtin.machineDeployment.infrastructureRef.name }}-azure-json
                        key: worker-node-azure.json
    - name: controlPlaneTrust
      enabledIf: '{{ with .bastion.access }}{{ .certificates }}{{ end }}'
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/files/-
              valueFrom:
                template: |
                  path: /etc/ssh/capz-bastion-user-ca.pub
                  owner: root:root
                  permissions: '0644'
                  contentFrom:
                    secret:
                      name: '{{ .builtin.cluster.name }}-bastion-ca'
                      key: ca.pub
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/files/-
              valueFrom:
                template: |
                  path: /etc/ssh/sshd_config.d/00-capz-bastion-trust.conf
                  owner: root:root
                  permissions: '0644'
                  content: |
                    Match User capi
                      TrustedUserCAKeys /etc/ssh/capz-bastion-user-ca.pub
                      AuthorizedPrincipalsFile /etc/ssh/capz-bastion-principals
                      AllowStreamLocalForwarding no
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands
              value:
              - (umask 022; (echo capz-bastion:any-node; uname -n | tr A-Z a-z | sed -e h -e 's|^|capz-bastion:node:|p' -e g -e 's|^|restrict,port-forwarding,permitlisten="1",command="/bin/false" capz-bastion:hop:|') > /etc/ssh/capz-bastion-principals) || true
    - name: workerTrust
      enabledIf: '{{ with .bastion.access }}{{ .certificates }}{{ end }}'
      definitions:
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/files/-
              valueFrom:
                template: |
                  path: /etc/ssh/capz-bastion-user-ca.pub
                  owner: root:root
                  permissions: '0644'
                  contentFrom:
                    secret:
                      name: '{{ .builtin.cluster.name }}-bastion-ca'
                      key: ca.pub
            - op: add
              path: /spec/template/spec/files/-
              valueFrom:
                template: |
                  path: /etc/ssh/sshd_config.d/00-capz-bastion-trust.conf
                  owner: root:root
                  permissions: '0644'
                  content: |
                    Match User capi
                      TrustedUserCAKeys /etc/ssh/capz-bastion-user-ca.pub
                      AuthorizedPrincipalsFile /etc/ssh/capz-bastion-principals
                      AllowStreamLocalForwarding no
            - op: add
              path: /spec/template/spec/preKubeadmCommands
              value:
              - (umask 022; (echo capz-bastion:any-node; uname -n | tr A-Z a-z | sed -e h -e 's|^|capz-bastion:node:|p' -e g -e 's|^|restrict,port-forwarding,permitlisten="1",command="/bin/false" capz-bastion:hop:|') > /etc/ssh/capz-bastion-principals) || true
