"""The one source of the clusterctl flavors in templates/.

They are built as text, since a clusterctl variable may stand for a number or a whole list.
"""

import re
from pathlib import Path
from textwrap import dedent, indent

from capz_bastion.cli.trust import as_yaml
from capz_bastion.model import node_trust

NOTICE = "Generated from tests/flavor_source.py by `make generate`. Do not edit."
CLASS = "bastion"

CAPZ = "infrastructure.cluster.x-k8s.io"
GROUPS = {
    "Cluster": "cluster.x-k8s.io",
    "ClusterClass": "cluster.x-k8s.io",
    "MachineDeployment": "cluster.x-k8s.io",
    "KubeadmControlPlane": "controlplane.cluster.x-k8s.io",
    "KubeadmControlPlaneTemplate": "controlplane.cluster.x-k8s.io",
    "KubeadmConfigTemplate": "bootstrap.cluster.x-k8s.io",
}

CLUSTER = "${CLUSTER_NAME}"
CONTROL_PLANE, WORKERS = f"{CLUSTER}-control-plane", f"{CLUSTER}-md-0"
NODE_KEY = '${AZURE_SSH_PUBLIC_KEY_B64:=""}'
NODE_IDENTITY = (
    "azure:///subscriptions/${AZURE_SUBSCRIPTION_ID}/resourceGroups/${CI_RG:=capz-ci}/providers"
    "/Microsoft.ManagedIdentity/userAssignedIdentities"
    "/${USER_IDENTITY:=cloud-provider-user-identity}"
)
# Stands in a ClusterClass's template for what a patch always sets.
PATCHED = "set-by-patch"
# What earlier releases called every cluster's NAT gateway.
OLD_GATEWAY = "node-nat-gateway"


def block(text, **parts):
    """Dedent the text and fill in each `@name`. One alone on its line takes whole lines."""

    def fill(match):
        if match["line"]:
            return indent(parts[match["line"]], match["margin"])
        return parts[match["word"]]

    holes = r"^(?P<margin> *)@(?P<line>\w+)\n|@(?P<word>\w+)"
    return re.sub(holes, fill, dedent(text).strip() + "\n", flags=re.MULTILINE)


def api_version(kind):
    return f"{GROUPS[kind]}/v1beta2" if kind in GROUPS else f"{CAPZ}/v1beta1"


def manifest(kind, name, spec, metadata=""):
    if kind.endswith("Template"):
        spec = "template:\n  spec:\n" + indent(spec, "    ")
    return (
        f"apiVersion: {api_version(kind)}\nkind: {kind}\nmetadata:\n  name: {name}\n"
        f"{indent(metadata, '  ')}spec:\n{indent(spec, '  ')}"
    )


def ref(kind, name):
    return f"apiGroup: {GROUPS.get(kind, CAPZ)}\nkind: {kind}\nname: {name}\n"


def template_ref(kind, name):
    return f"templateRef:\n  apiVersion: {api_version(kind)}\n  kind: {kind}\n  name: {name}\n"


def document(about, *manifests):
    return f"# {NOTICE}\n#\n" + indent(block(about), "# ") + "---\n".join(manifests)


# The cluster

PODS = "clusterNetwork:\n  pods:\n    cidrBlocks: [192.168.0.0/16]\n"

IDENTITY = manifest(
    "AzureClusterIdentity",
    "${CLUSTER_IDENTITY_NAME}",
    block("""
        type: ${CLUSTER_IDENTITY_TYPE:=WorkloadIdentity}
        tenantID: ${AZURE_TENANT_ID}
        clientID: ${AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY}
        allowedNamespaces:
          list:
            - "${NAMESPACE:=default}"
    """),
    'labels:\n  clusterctl.cluster.x-k8s.io/move-hierarchy: "true"\n',
)

SUBNETS = """
    subnets:
      - name: control-plane-subnet
        role: control-plane
        securityGroup:
          @nsg_name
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
          @gateway
"""

GATEWAY = block("""
    # No other cluster in the namespace may use this name, and CAPZ allows no change to it.
    name: ${AZURE_NAT_GATEWAY_NAME:=${CLUSTER_NAME}-node-natgw}
""")

PRIVATE_NETWORK = block("""
    apiServerLB:
      type: Internal
    # An internal load balancer gives the control plane no way out.
    controlPlaneOutboundLB:
      frontendIPsCount: 1
""")

# It goes on from the items of preKubeadmCommands.
OWN_API_SERVER = "  " + block(
    """
      # A VM can't reach itself through an internal load balancer, so each control plane node
      # uses its own API server: the first from the start, the others once they have joined.
      - test ! -f /run/kubeadm/kubeadm.yaml || echo '127.0.0.1 @name' >> /etc/hosts
    postKubeadmCommands:
      - test -f /run/kubeadm/kubeadm.yaml || echo '127.0.0.1 @name' >> /etc/hosts
""",
    name=f"apiserver.{CLUSTER}.capz.io",
)

REGISTRATION = block("""
    nodeRegistration:
      name: '{{ ds.meta_data["local_hostname"] }}'
      kubeletExtraArgs:
        - {name: cloud-provider, value: external}
""")

JOINING = "joinConfiguration:\n" + indent(REGISTRATION, "  ")
ETCD_DISK = "dataDisks:\n  - {nameSuffix: etcddisk, lun: 0, diskSizeGB: 256}\n"


def placement(location, subscription, identity):
    return block(
        """
        location: @location
        subscriptionID: @subscription
        identityRef:
          apiVersion: @version
          kind: AzureClusterIdentity
          name: @identity
        """,
        location=location,
        subscription=subscription,
        identity=identity,
        version=api_version("AzureClusterIdentity"),
    )


def cloud_config(machine_template, role):
    """CAPZ writes the cloud provider's settings to a Secret named after the machine template."""
    return block(
        """
        - path: /etc/kubernetes/azure.json
          owner: root:root
          permissions: "0644"
          contentFrom:
            secret:
              name: @template-azure-json
              key: @role-azure.json
        """,
        template=machine_template,
        role=role,
    )


def control_plane_config(arguments="", more=""):
    return block(
        """
        kubeadmConfigSpec:
          clusterConfiguration:
            controllerManager:
              extraArgs:
                - {name: cloud-provider, value: external}
                - {name: allocate-node-cidrs, value: "false"}
                @arguments
            etcd:
              local:
                dataDir: /var/lib/etcddisk/etcd
          initConfiguration:
            @node
          joinConfiguration:
            @node
          diskSetup:
            partitions:
              - {device: @disk, tableType: gpt, layout: true, overwrite: false}
            filesystems:
              - device: @disk
                label: etcd_disk
                filesystem: ext4
                extraOpts: [-E, "lazy_itable_init=1,lazy_journal_init=1"]
          mounts:
            - [LABEL=etcd_disk, /var/lib/etcddisk]
          @more
        """,
        arguments=arguments,
        node=REGISTRATION + "timeouts:\n  controlPlaneComponentHealthCheckSeconds: 1200\n",
        disk="/dev/disk/azure/scsi1/lun0",
        more=more,
    )


def cluster_name_argument(cluster):
    return f'{{name: cluster-name, value: "{cluster}"}}\n'


def files_field(machine_template, role):
    return "files:\n" + indent(cloud_config(machine_template, role), "  ")


def trust_files(cluster):
    """Each file of the trust patch, as a mapping."""
    return [as_yaml(file) for file in node_trust.files(f"{cluster}-bastion-ca")]


def trust_patch():
    """It goes on from the items of files, and ends in those of preKubeadmCommands."""
    items = ("- " + indent(file, "  ").lstrip() for file in trust_files(CLUSTER))
    return (
        "  # As `capz-bastion trust` prints it. A node waits until the Secret exists.\n"
        + indent("".join(items), "  ")
        + "preKubeadmCommands:\n"
        + indent(as_yaml([node_trust.COMMAND]), "  ")
    )


def vm(size, key):
    key = f"sshPublicKey: {key}\n" if key else ""
    return f"vmSize: {size}\n{key}osDisk: {{osType: Linux, diskSizeGB: 128}}\n"


def control_plane_vm(size, key, identity):
    return (
        vm(size, key)
        + ETCD_DISK
        + block(
            """
        # The Azure cloud provider runs on these nodes, as this identity.
        identity: UserAssigned
        userAssignedIdentities:
          - providerID: @identity
        """,
            identity=identity,
        )
    )


def flavor(about, bastion, *, private=False, certificates=True):
    trust = trust_patch() if certificates else ""
    cluster = block(
        """
        @pods
        infrastructureRef:
          @infrastructure
        controlPlaneRef:
          @control_plane
        """,
        pods=PODS,
        infrastructure=ref("AzureCluster", CLUSTER),
        control_plane=ref("KubeadmControlPlane", CONTROL_PLANE),
    )
    azure_cluster = block(
        """
        bastionSpec:
          @bastion
        @placement
        resourceGroup: ${AZURE_RESOURCE_GROUP:=${CLUSTER_NAME}}
        networkSpec:
          vnet:
            name: ${AZURE_VNET_NAME:=${CLUSTER_NAME}-vnet}
          @network
        """,
        bastion=bastion + (ACCESS if certificates else ""),
        placement=placement(
            "${AZURE_LOCATION}", "${AZURE_SUBSCRIPTION_ID}", "${CLUSTER_IDENTITY_NAME}"
        ),
        network=(PRIVATE_NETWORK if private else "")
        + block(SUBNETS, nsg_name=f"name: {CLUSTER}-controlplane-nsg\n", gateway=GATEWAY),
    )
    control_plane = block(
        """
        version: ${KUBERNETES_VERSION}
        replicas: ${CONTROL_PLANE_MACHINE_COUNT:=1}
        machineTemplate:
          spec:
            infrastructureRef:
              @machines
        @config
        """,
        machines=ref("AzureMachineTemplate", CONTROL_PLANE),
        config=control_plane_config(
            "- " + cluster_name_argument(CLUSTER),
            files_field(CONTROL_PLANE, "control-plane")
            + trust
            + (OWN_API_SERVER if private else ""),
        ),
    )
    workers = block(
        """
        clusterName: ${CLUSTER_NAME}
        replicas: ${WORKER_MACHINE_COUNT:=2}
        selector:
          matchLabels:
            @label
        template:
          metadata:
            labels:
              @label
          spec:
            clusterName: ${CLUSTER_NAME}
            version: ${KUBERNETES_VERSION}
            infrastructureRef:
              @machines
            bootstrap:
              configRef:
                @config
        """,
        label=f"cluster.x-k8s.io/deployment-name: {WORKERS}\n",
        machines=ref("AzureMachineTemplate", WORKERS),
        config=ref("KubeadmConfigTemplate", WORKERS),
    )
    large = control_plane_vm("${AZURE_CONTROL_PLANE_MACHINE_TYPE}", NODE_KEY, NODE_IDENTITY)
    return document(
        about,
        manifest("AzureCluster", CLUSTER, azure_cluster),
        IDENTITY,
        manifest("Cluster", CLUSTER, cluster),
        manifest("AzureMachineTemplate", CONTROL_PLANE, large),
        manifest("KubeadmControlPlane", CONTROL_PLANE, control_plane),
        manifest("AzureMachineTemplate", WORKERS, vm("${AZURE_NODE_MACHINE_TYPE}", NODE_KEY)),
        manifest(
            "KubeadmConfigTemplate", WORKERS, JOINING + files_field(WORKERS, "worker-node") + trust
        ),
        manifest("MachineDeployment", WORKERS, workers),
    )


# The bastions

SOURCES = block("""
    # With no source, port 22 is closed until a grant opens it.
    allowedCIDRs: ${BASTION_ALLOWED_CIDRS:=[]}
""")

ACCESS = block("""
    # Each grant brings a short-lived certificate, so nobody needs a key.
    access:
      certificates: true
""")

JUMP_VMS = block(
    """
    azureMachine:
      replicas: ${BASTION_REPLICAS:=1}
      # Optional. They work also while the management cluster is down.
      sshPublicKeys: ${BASTION_SSH_PUBLIC_KEYS:=[]}
      @sources
    """,
    sources=SOURCES,
)


def azure_bastion(cluster):
    return block(
        """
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
              name: @cluster-azure-bastion-nsg
        """,
        cluster=cluster,
    )


# The ClusterClass

BASTION_VARIABLE = block("""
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
""")

GATEWAY_VARIABLE = block(
    """
    - name: natGatewayName
      required: false
      schema:
        openAPIV3Schema:
          description: >-
            Give each new cluster in the namespace its own, such as <cluster>-node-natgw. CAPZ
            allows no change to it, so leave it out for a cluster whose gateway is @old.
          type: string
    """,
    old=OLD_GATEWAY,
)

# The class's other variables: what each is, and what the flavor sets it to.
SETTINGS = {
    "location": ("The Azure region.", "${AZURE_LOCATION}"),
    "subscriptionID": ("The Azure subscription.", "${AZURE_SUBSCRIPTION_ID}"),
    "identityName": ("The AzureClusterIdentity.", "${CLUSTER_IDENTITY_NAME}"),
    "controlPlaneIdentity": ("The cloud provider's managed identity.", NODE_IDENTITY),
    "controlPlaneVMSize": ("The control plane's VM size.", "${AZURE_CONTROL_PLANE_MACHINE_TYPE}"),
    "workerVMSize": ("The workers' VM size.", "${AZURE_NODE_MACHINE_TYPE}"),
    "nodeSSHPublicKey": ("A key that logs in to nodes, in base64. It may be empty.", NODE_KEY),
}

INFRASTRUCTURE = ("AzureClusterTemplate", "infrastructureCluster: true")
OF_CONTROL_PLANE, OF_WORKERS = "controlPlane: true", "machineDeploymentClass: {names: [worker]}"


def put(path, source, op="add"):
    return f"- op: {op}\n  path: /spec/template/spec/{path}\n" + indent(source, "  ")


def variable(name):
    return f"valueFrom: {{variable: {name}}}\n"


def templated(text):
    return "valueFrom:\n  template: |\n" + indent(text, "    ")


def enabled_if(template):
    return f"enabledIf: '{template}'\n"


def patch(name, target, *operations, condition=""):
    kind, resources = target
    return block(
        """
        - name: @name
          @condition
          definitions:
            - selector:
                apiVersion: @version
                kind: @kind
                matchResources:
                  @resources
              jsonPatches:
                @operations
        """,
        name=name,
        condition=condition,
        version=api_version(kind),
        kind=kind,
        resources=resources + "\n",
        operations="".join(operations),
    )


def strategy_patch(strategy, bastion_spec, *fields):
    return patch(
        strategy,
        INFRASTRUCTURE,
        put("bastionSpec", bastion_spec),
        *(put(f"bastionSpec/{strategy}/{field}", variable(f"bastion.{field}")) for field in fields),
        condition=enabled_if(f'{{{{ eq .bastion.strategy "{strategy}" }}}}'),
    )


def patches():
    def cloud_files(path, machines, role):
        template = f"{{{{ .builtin.{machines}.infrastructureRef.name }}}}"
        return put(path, templated(cloud_config(template, role)))

    def setting(path, name):
        return put(path, variable(name), "replace")

    def trust(name, target, at):
        return patch(
            name,
            target,
            *(put(f"{at}files/-", templated(file)) for file in trust_files(cluster)),
            put(f"{at}preKubeadmCommands", as_yaml({"value": [node_trust.COMMAND]})),
            condition=enabled_if("{{ with .bastion.access }}{{ .certificates }}{{ end }}"),
        )

    cluster = "{{ .builtin.cluster.name }}"
    key = put("sshPublicKey", variable("nodeSSHPublicKey"))
    # Without a key, the one that CAPZ made up for the template stays, and so never changes.
    has_key = enabled_if("{{ if .nodeSSHPublicKey }}true{{ end }}")
    named = block(SUBNETS, nsg_name="", gateway='name: "{{ .natGatewayName }}"\n')
    subnets = dedent(named.removeprefix("subnets:\n"))
    identity = '- providerID: "{{ .controlPlaneIdentity }}"\n'
    arguments = "kubeadmConfigSpec/clusterConfiguration/controllerManager/extraArgs"
    return [
        strategy_patch(
            "azureMachine",
            "value: {azureMachine: {}}\n",
            "allowedCIDRs",
            "sshPublicKeys",
            "replicas",
        ),
        strategy_patch("controlPlaneNode", "value: {controlPlaneNode: {}}\n", "allowedCIDRs"),
        strategy_patch("azureBastion", templated(azure_bastion(cluster))),
        patch(
            "access",
            INFRASTRUCTURE,
            put("bastionSpec/access", variable("bastion.access")),
            condition=enabled_if("{{ if .bastion.access }}true{{ end }}"),
        ),
        patch(
            "natGatewayName",
            INFRASTRUCTURE,
            "# All of the template's subnets again, because a patch can't reach the second.\n"
            + put("networkSpec/subnets", templated(subnets), "replace"),
            condition=enabled_if("{{ if .natGatewayName }}true{{ end }}"),
        ),
        patch(
            "placement",
            INFRASTRUCTURE,
            setting("location", "location"),
            setting("subscriptionID", "subscriptionID"),
            setting("identityRef/name", "identityName"),
            put(
                "networkSpec/subnets/0/securityGroup/name",
                templated(f"{cluster}-controlplane-nsg\n"),
            ),
        ),
        patch(
            "controlPlaneVMs",
            ("AzureMachineTemplate", OF_CONTROL_PLANE),
            setting("vmSize", "controlPlaneVMSize"),
            put("identity", "value: UserAssigned\n"),
            put("userAssignedIdentities", templated(identity)),
        ),
        patch("workerVMs", ("AzureMachineTemplate", OF_WORKERS), setting("vmSize", "workerVMSize")),
        patch(
            "controlPlaneKey", ("AzureMachineTemplate", OF_CONTROL_PLANE), key, condition=has_key
        ),
        patch("workerKey", ("AzureMachineTemplate", OF_WORKERS), key, condition=has_key),
        patch(
            "controlPlaneConfig",
            ("KubeadmControlPlaneTemplate", OF_CONTROL_PLANE),
            put(f"{arguments}/-", templated(cluster_name_argument(cluster))),
            cloud_files("kubeadmConfigSpec/files", "controlPlane.machineTemplate", "control-plane"),
        ),
        patch(
            "workerConfig",
            ("KubeadmConfigTemplate", OF_WORKERS),
            cloud_files("files", "machineDeployment", "worker-node"),
        ),
        trust(
            "controlPlaneTrust",
            ("KubeadmControlPlaneTemplate", OF_CONTROL_PLANE),
            "kubeadmConfigSpec/",
        ),
        trust("workerTrust", ("KubeadmConfigTemplate", OF_WORKERS), ""),
    ]


def cluster_class():
    control_plane, worker = f"{CLASS}-control-plane", f"{CLASS}-worker"
    settings = (
        f"- name: {name}\n  required: true\n  schema:\n    openAPIV3Schema:\n"
        f"      description: {about}\n      type: string\n"
        + ("" if name == "nodeSSHPublicKey" else "      minLength: 1\n")
        for name, (about, _) in SETTINGS.items()
    )
    spec = block(
        """
        infrastructure:
          @infrastructure
          # Azure's resource group and vnet are named after the AzureCluster.
          naming:
            template: "{{ .cluster.name }}"
        controlPlane:
          @control_plane
          machineInfrastructure:
            @control_plane_vms
        workers:
          machineDeployments:
            - class: worker
              bootstrap:
                @worker_config
              infrastructure:
                @worker_vms
        variables:
          @variables
        patches:
          @patches
        """,
        infrastructure=template_ref("AzureClusterTemplate", CLASS),
        control_plane=template_ref("KubeadmControlPlaneTemplate", control_plane),
        control_plane_vms=template_ref("AzureMachineTemplate", control_plane),
        worker_config=template_ref("KubeadmConfigTemplate", worker),
        worker_vms=template_ref("AzureMachineTemplate", worker),
        variables=BASTION_VARIABLE + "".join(settings) + GATEWAY_VARIABLE,
        patches="".join(patches()),
    )
    # An AzureClusterTemplate has no field for the name of an NSG, so a patch adds it.
    gateway = block(
        """
        # For clusters without natGatewayName. CAPZ allows no change to an applied template.
        name: @old
        """,
        old=OLD_GATEWAY,
    )
    subnets = block(SUBNETS, nsg_name="", gateway=gateway)
    network = placement(PATCHED, PATCHED, PATCHED) + "networkSpec:\n" + indent(subnets, "  ")
    # For an empty key CAPZ makes one up each time, and then refuses the changed template.
    machine = vm(PATCHED, None)
    return document(
        "The ClusterClass of the bastion-topology flavor. It holds no clusterctl variable.",
        manifest("AzureClusterTemplate", CLASS, network),
        manifest("AzureMachineTemplate", control_plane, machine + ETCD_DISK),
        manifest("KubeadmControlPlaneTemplate", control_plane, control_plane_config()),
        manifest("AzureMachineTemplate", worker, machine),
        manifest("KubeadmConfigTemplate", worker, JOINING),
        manifest("ClusterClass", CLASS, spec),
    )


def topology():
    spec = block(
        """
        @pods
        topology:
          classRef:
            name: @name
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
                @sources
                @access
            @settings
            - name: natGatewayName
              value: ${AZURE_NAT_GATEWAY_NAME:=${CLUSTER_NAME}-node-natgw}
        """,
        pods=PODS,
        name=CLASS,
        access=ACCESS,
        sources=SOURCES,
        settings="".join(f"- name: {n}\n  value: {value}\n" for n, (_, value) in SETTINGS.items()),
    )
    about = f"A cluster of the ClusterClass in clusterclass-{CLASS}.yaml, with any strategy."
    return document(about, IDENTITY, manifest("Cluster", CLUSTER, spec))


def files():
    """The text of every flavor and ClusterClass, by its path in the repository."""
    flavors = {
        "azure": flavor(
            "A cluster behind Azure Bastion. It works on CAPZ's own CRDs.",
            azure_bastion(CLUSTER),
            # Without `access` in those CRDs, nothing would create the Secret that nodes wait for.
            certificates=False,
        ),
        "azure-certificates": flavor(
            "Azure Bastion, with certificates. Run `capz-bastion extend-crd` first.",
            azure_bastion(CLUSTER),
        ),
        "machine": flavor(
            "A cluster with jump VMs. Run `capz-bastion extend-crd` first.", JUMP_VMS
        ),
        "control-plane": flavor(
            "A cluster entered through its control plane. Run `capz-bastion extend-crd` first.",
            "controlPlaneNode:\n" + indent(SOURCES, "  "),
        ),
        "private": flavor(
            """
            A cluster with a private API server, and jump VMs as the way in.
            Run `capz-bastion extend-crd` first. The management cluster needs a route to the vnet.
            """,
            JUMP_VMS,
            private=True,
        ),
        "topology": topology(),
    }
    return {
        **{f"templates/cluster-template-bastion-{n}.yaml": text for n, text in flavors.items()},
        f"templates/clusterclass-{CLASS}.yaml": cluster_class(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        (Path(__file__).parent.parent / path).write_text(text)
