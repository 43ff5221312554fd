{{- /* Generated from capz_bastion/install by `make generate`. Do not edit. */}}
{{- if or (eq (toString .Values.crds) "true") (and (eq (toString .Values.crds) "auto") (not .Values.watchNamespace)) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bastions.bastion.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ''
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: bastion.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: Bastion
    plural: bastions
    singular: bastion
    categories:
    - cluster-api
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Cluster
      type: string
      jsonPath: .spec.clusterName
    - name: Strategy
      type: string
      jsonPath: .status.strategy
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Address
      type: string
      jsonPath: .status.endpoints[0].address
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A way in to one cluster.
        required:
        - spec
        properties:
          spec:
            properties:
              azureBastion:
                properties:
                  name:
                    maxLength: 80
                    pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                    type: string
                    description: Defaults to <cluster>-azure-bastion.
                  subnet:
                    properties:
                      name:
                        type: string
                        description: Azure accepts no other name.
                        enum:
                        - AzureBastionSubnet
                      role:
                        type: string
                        description: Accepted as CAPZ writes it.
                        enum:
                        - bastion
                      cidrBlocks:
                        items:
                          maxLength: 100
                          type: string
                        maxItems: 2
                        type: array
                        description: A /26 or larger. Defaults to a free block at the top of the vnet.
                        x-kubernetes-validations:
                        - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                          optionalOldSelf: true
                          message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                        - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                            || s in oldSelf)
                          message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                        - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                          optionalOldSelf: true
                          message: each number in an IPv4 address is at most 255
                        - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                            || s in oldSelf)
                          message: each number in an IPv4 address is at most 255
                      securityGroup:
                        properties:
                          name:
                            maxLength: 80
                            pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                            type: string
                            description: Defaults to <cluster>-azure-bastion-nsg. An existing one is borrowed.
                        type: object
                        description: The subnet's NSG.
                    type: object
                    description: The host's subnet.
                  publicIP:
                    properties:
                      name:
                        maxLength: 80
                        pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                        type: string
                        description: In the cluster's resource group. An existing one is borrowed.
                      dnsName:
                        maxLength: 253
                        type: string
                        description: A DNS label, or a full name whose first label is used.
                    type: object
                    description: The host's address.
                  sku:
                    enum:
                    - Basic
                    - Standard
                    type: string
                    description: Defaults to Standard. Basic works only in the Azure portal.
                  enableTunneling:
                    type: boolean
                    description: Lets ssh and other native clients in. Defaults to true on Standard.
                  allowedCIDRs:
                    items:
                      maxLength: 100
                      type: string
                    maxItems: 1000
                    type: array
                    description: Who may reach the host's port 443, behind which Azure asks for a login.
                      Defaults to the internet.
                    x-kubernetes-validations:
                    - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                      optionalOldSelf: true
                      message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                    - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                        || s in oldSelf)
                      message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                    - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                      optionalOldSelf: true
                      message: each number in an IPv4 address is at most 255
                    - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                        || s in oldSelf)
                      message: each number in an IPv4 address is at most 255
                  existing:
                    properties:
                      id:
                        maxLength: 1024
                        minLength: 1
                        type: string
                        description: The resource ID of a host in this vnet or a peered one.
                    required:
                    - id
                    type: object
                    description: Use a hub's host and build none.
                  onDemand:
                    properties:
                      idleAfter:
                        maxLength: 21
                        minLength: 2
                        pattern: ^([0-9]{1,4}d|([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?)$
                        type: string
                        description: How long the hosts stay after the last grant. Defaults to 30m.
                        x-kubernetes-validations:
                        - rule: 'self.endsWith(''d'') ? !self.matches(''^0+d$'') : duration(self) >= duration(''1s'')'
                          message: idleAfter is at least 1s
                    type: object
                    description: 'Run the host only while a grant is in force, and a while longer. Only
                      in a Bastion: CAPZ''s schema for bastionSpec drops it.'
                type: object
                description: Azure's managed Bastion host.
                x-kubernetes-validations:
                - rule: '!has(self.existing) || !(has(self.name) || has(self.subnet) || has(self.publicIP)
                    || has(self.sku) || has(self.enableTunneling) || has(self.allowedCIDRs) || has(self.onDemand))'
                  message: existing names a host that someone else runs, so it excludes name, subnet,
                    publicIP, sku, enableTunneling, allowedCIDRs, onDemand
                - rule: '!has(self.enableTunneling) || !self.enableTunneling || !has(self.sku) || self.sku
                    != ''Basic'''
                  message: enableTunneling needs sku Standard
              azureMachine:
                properties:
                  allowedCIDRs:
                    items:
                      maxLength: 100
                      type: string
                    maxItems: 1000
                    type: array
                    description: 'Who may reach port 22: addresses, CIDR ranges, VirtualNetwork, Internet
                      or *. With neither this nor an ingress rule, the port is closed until a grant opens
                      it.'
                    x-kubernetes-validations:
                    - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                      optionalOldSelf: true
                      message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                    - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                        || s in oldSelf)
                      message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                    - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                      optionalOldSelf: true
                      message: each number in an IPv4 address is at most 255
                    - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                        || s in oldSelf)
                      message: each number in an IPv4 address is at most 255
                  securityGroup:
                    properties:
                      name:
                        maxLength: 80
                        pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                        type: string
                        description: The NSG, in the vnet's resource group. An existing one is borrowed.
                      ingressRules:
                        items:
                          properties:
                            name:
                              maxLength: 80
                              pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                              type: string
                              description: Names the rule. In Azure it gets a prefix of ours.
                            description:
                              maxLength: 140
                              type: string
                              description: Shown in Azure.
                            protocol:
                              enum:
                              - Tcp
                              - Udp
                              - Icmp
                              - '*'
                              type: string
                              description: Defaults to Tcp.
                            direction:
                              enum:
                              - Inbound
                              - Outbound
                              type: string
                              description: Defaults to Inbound.
                            action:
                              enum:
                              - Allow
                              - Deny
                              type: string
                              description: Defaults to Allow.
                            priority:
                              maximum: 4096
                              minimum: 100
                              type: integer
                              description: Orders your rules. We use the number if it is free and ahead
                                of our final deny. Otherwise we renumber the rules and keep their order.
                            source:
                              maxLength: 100
                              type: string
                              description: One address, CIDR range or service tag.
                            sources:
                              items:
                                maxLength: 100
                                type: string
                              maxItems: 200
                              minItems: 1
                              type: array
                              description: Addresses, CIDR ranges or service tags.
                            sourcePorts:
                              x-kubernetes-int-or-string: true
                              description: A port, a range or *. Defaults to *.
                            destination:
                              maxLength: 100
                              type: string
                              description: Defaults to the bastion. On a shared NSG it must lie inside
                                the bastion.
                            destinationPorts:
                              x-kubernetes-int-or-string: true
                              description: A port, a range or *. Defaults to 22.
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - rule: '(has(self.source) ? 1 : 0) + (has(self.sources) ? 1 : 0) == 1'
                            message: set exactly one of source, sources
                        maxItems: 50
                        type: array
                        description: Rules in CAPZ's form, for what allowedCIDRs can't say.
                        x-kubernetes-validations:
                        - rule: oldSelf.hasValue() || self.all(r, (!has(r.source) || !r.source.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                            && (!has(r.destination) || !r.destination.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                            && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))))
                          optionalOldSelf: true
                          message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                        - rule: self == oldSelf || self.all(r, r in oldSelf || (!has(r.source) || !r.source.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                            && (!has(r.destination) || !r.destination.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                            && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))))
                          message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                        - rule: oldSelf.hasValue() || self.all(r, (!has(r.source) || !r.source.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                            && (!has(r.destination) || !r.destination.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                            && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))))
                          optionalOldSelf: true
                          message: each number in an IPv4 address is at most 255
                        - rule: self == oldSelf || self.all(r, r in oldSelf || (!has(r.source) || !r.source.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                            && (!has(r.destination) || !r.destination.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                            && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))))
                          message: each number in an IPv4 address is at most 255
                        - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, has(i.sourcePorts)
                            && type(i.sourcePorts) == string ? size(i.sourcePorts) : 0).max()) <= 100'
                          optionalOldSelf: true
                          message: 'bastion size limit: at most 100 characters in each sourcePorts, or
                            no more than is stored; write a port or a range'
                        - rule: '(size(self) == 0 ? 0 : self.map(i, has(i.sourcePorts) && type(i.sourcePorts)
                            == string ? size(i.sourcePorts) : 0).max()) <= [100, (size(oldSelf) == 0 ?
                            0 : oldSelf.map(i, has(i.sourcePorts) && type(i.sourcePorts) == string ? size(i.sourcePorts)
                            : 0).max())].max()'
                          message: 'bastion size limit: at most 100 characters in each sourcePorts, or
                            no more than is stored; write a port or a range'
                        - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, has(i.destinationPorts)
                            && type(i.destinationPorts) == string ? size(i.destinationPorts) : 0).max())
                            <= 100'
                          optionalOldSelf: true
                          message: 'bastion size limit: at most 100 characters in each destinationPorts,
                            or no more than is stored; write a port or a range'
                        - rule: '(size(self) == 0 ? 0 : self.map(i, has(i.destinationPorts) && type(i.destinationPorts)
                            == string ? size(i.destinationPorts) : 0).max()) <= [100, (size(oldSelf) ==
                            0 ? 0 : oldSelf.map(i, has(i.destinationPorts) && type(i.destinationPorts)
                            == string ? size(i.destinationPorts) : 0).max())].max()'
                          message: 'bastion size limit: at most 100 characters in each destinationPorts,
                            or no more than is stored; write a port or a range'
                    type: object
                    description: The network security group and its rules.
                  replicas:
                    maximum: 10
                    minimum: 0
                    type: integer
                    description: How many jump VMs, from 0 to 10. Defaults to 1.
                  sshPublicKeys:
                    items:
                      type: string
                    maxItems: 200
                    type: array
                    description: OpenSSH public keys that may log in as capi, one per item. Defaults to
                      the key of the control plane's machine template, or with access.certificates to
                      none.
                    x-kubernetes-validations:
                    - rule: oldSelf.hasValue() || self.map(key, size(key)).sum() <= 131072
                      optionalOldSelf: true
                      message: 'bastion size limit: at most 131,072 characters in all keys, or no more
                        than is stored; use fewer or Ed25519 keys'
                    - rule: self.map(key, size(key)).sum() <= [131072, oldSelf.map(key, size(key)).sum()].max()
                      message: 'bastion size limit: at most 131,072 characters in all keys, or no more
                        than is stored; use fewer or Ed25519 keys'
                  bootstrapDataSecretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                    description: A Secret whose key `value` replaces our cloud-init.
                  azureMachineTemplates:
                    items:
                      properties:
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                          description: The object's name, in the Bastion's namespace.
                      required:
                      - name
                      type: object
                    maxItems: 10
                    type: array
                    description: Your AzureMachineTemplates, taken in turn. We build from copies.
                  machineRef:
                    properties:
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                        description: The object's name, in the Bastion's namespace.
                    required:
                    - name
                    type: object
                    description: An AzureMachine of this cluster to use as the jump host.
                  vmSize:
                    maxLength: 80
                    pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                    type: string
                    description: Defaults to Standard_B2als_v2.
                  image:
                    properties:
                      id:
                        maxLength: 1024
                        minLength: 1
                        type: string
                        description: An image's resource ID.
                      marketplace:
                        properties:
                          publisher:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: The image's publisher.
                          offer:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: The image's offer.
                          sku:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: The image's SKU.
                          version:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: A version, or latest.
                          thirdPartyImage:
                            type: boolean
                            description: Whether the image needs a plan.
                        required:
                        - publisher
                        - offer
                        - sku
                        - version
                        type: object
                        description: A marketplace image.
                      computeGallery:
                        properties:
                          gallery:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: The gallery's name.
                          name:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: The image's name.
                          version:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: A version, or latest.
                          subscriptionID:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: A private gallery's subscription.
                          resourceGroup:
                            maxLength: 1024
                            minLength: 1
                            type: string
                            description: A private gallery's resource group.
                          plan:
                            properties:
                              publisher:
                                maxLength: 1024
                                minLength: 1
                                type: string
                                description: The plan's publisher.
                              offer:
                                maxLength: 1024
                                minLength: 1
                                type: string
                                description: The plan's offer.
                              sku:
                                maxLength: 1024
                                minLength: 1
                                type: string
                                description: The plan's SKU.
                            required:
                            - publisher
                            - offer
                            - sku
                            type: object
                            description: The marketplace plan that the image needs.
                        required:
                        - gallery
                        - name
                        - version
                        type: object
                        description: A compute gallery image.
                    type: object
                    description: Defaults to Ubuntu 24.04. Needs cloud-init.
                    x-kubernetes-validations:
                    - rule: '(has(self.id) ? 1 : 0) + (has(self.marketplace) ? 1 : 0) + (has(self.computeGallery)
                        ? 1 : 0) == 1'
                      message: set exactly one of id, marketplace, computeGallery
                  failureDomains:
                    items:
                      x-kubernetes-int-or-string: true
                    maxItems: 10
                    type: array
                    description: The zones to spread over. Defaults to all that offer the size.
                    x-kubernetes-validations:
                    - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, type(i) == string
                        ? size(i) : 0).max()) <= 100'
                      optionalOldSelf: true
                      message: 'bastion size limit: at most 100 characters in each item, or no more than
                        is stored; write a zone''s number'
                    - rule: '(size(self) == 0 ? 0 : self.map(i, type(i) == string ? size(i) : 0).max())
                        <= [100, (size(oldSelf) == 0 ? 0 : oldSelf.map(i, type(i) == string ? size(i)
                        : 0).max())].max()'
                      message: 'bastion size limit: at most 100 characters in each item, or no more than
                        is stored; write a zone''s number'
                  subnet:
                    properties:
                      name:
                        maxLength: 80
                        pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                        type: string
                        description: Defaults to <cluster>-bastion-subnet. An existing one is borrowed.
                      cidrBlocks:
                        items:
                          maxLength: 100
                          type: string
                        maxItems: 2
                        type: array
                        description: One range per IP family. Defaults to a free block at the top of the
                          vnet.
                        x-kubernetes-validations:
                        - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                          optionalOldSelf: true
                          message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                        - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                            || s in oldSelf)
                          message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                        - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                          optionalOldSelf: true
                          message: each number in an IPv4 address is at most 255
                        - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                            || s in oldSelf)
                          message: each number in an IPv4 address is at most 255
                      routeTable:
                        properties:
                          name:
                            maxLength: 80
                            pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                            type: string
                            description: An existing route table in the vnet's resource group.
                        required:
                        - name
                        type: object
                        description: A route table to attach.
                    type: object
                    description: The jump VMs' subnet.
                  publicIP:
                    properties:
                      name:
                        maxLength: 80
                        pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                        type: string
                        description: In the cluster's resource group. An existing one is borrowed.
                      dnsName:
                        maxLength: 253
                        type: string
                        description: A DNS label, or a full name whose first label is used.
                      enabled:
                        type: boolean
                        description: Set to false to arrive by VPN, at the private address.
                    type: object
                    description: 'Each replica''s address. From the second replica on, the name and the
                      DNS label end in the replica''s number: -1, -2 and so on.'
                  metadata:
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                        description: Labels for each Machine and AzureMachine.
                        x-kubernetes-validations:
                        - rule: oldSelf.hasValue() || size(self) <= 1000
                          optionalOldSelf: true
                          message: 'bastion size limit: at most 1,000 entries, or no more than is stored;
                            remove some'
                        - rule: size(self) <= [1000, size(oldSelf)].max()
                          message: 'bastion size limit: at most 1,000 entries, or no more than is stored;
                            remove some'
                        - rule: oldSelf.hasValue() || size(self) > 10000 || self.map(k, size(k) + size(self[k])).sum()
                            <= 262144
                          optionalOldSelf: true
                          message: 'bastion size limit: at most 262,144 characters in all keys and values,
                            or no more than is stored; remove or shorten some'
                        - rule: size(self) > 10000 || size(oldSelf) > 10000 || self.map(k, size(k) + size(self[k])).sum()
                            <= [262144, oldSelf.map(k, size(k) + size(oldSelf[k])).sum()].max()
                          message: 'bastion size limit: at most 262,144 characters in all keys and values,
                            or no more than is stored; remove or shorten some'
                        maxProperties: 200000
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                        description: Annotations for each Machine and AzureMachine.
                        x-kubernetes-validations:
                        - rule: oldSelf.hasValue() || size(self) <= 1000
                          optionalOldSelf: true
                          message: 'bastion size limit: at most 1,000 entries, or no more than is stored;
                            remove some'
                        - rule: size(self) <= [1000, size(oldSelf)].max()
                          message: 'bastion size limit: at most 1,000 entries, or no more than is stored;
                            remove some'
                        - rule: oldSelf.hasValue() || size(self) > 10000 || self.map(k, size(k) + size(self[k])).sum()
                            <= 262144
                          optionalOldSelf: true
                          message: 'bastion size limit: at most 262,144 characters in all keys and values,
                            or no more than is stored; remove or shorten some'
                        - rule: size(self) > 10000 || size(oldSelf) > 10000 || self.map(k, size(k) + size(self[k])).sum()
                            <= [262144, oldSelf.map(k, size(k) + size(oldSelf[k])).sum()].max()
                          message: 'bastion size limit: at most 262,144 characters in all keys and values,
                            or no more than is stored; remove or shorten some'
                        maxProperties: 200000
                    type: object
                    description: Changes reach running machines in place.
                  onDemand:
                    properties:
                      idleAfter:
                        maxLength: 21
                        minLength: 2
                        pattern: ^([0-9]{1,4}d|([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?)$
                        type: string
                        description: How long the hosts stay after the last grant. Defaults to 30m.
                        x-kubernetes-validations:
                        - rule: 'self.endsWith(''d'') ? !self.matches(''^0+d$'') : duration(self) >= duration(''1s'')'
                          message: idleAfter is at least 1s
                    type: object
                    description: Run the VMs only while a grant is in force, and a while longer.
                  maxAge:
                    maxLength: 21
                    minLength: 2
                    pattern: ^([0-9]{1,4}d|([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?)$
                    type: string
                    description: Replace a VM before it is this old, such as 30d or 168h.
                    x-kubernetes-validations:
                    - rule: 'self.endsWith(''d'') ? !self.matches(''^0+d$'') : duration(self) >= duration(''1h'')'
                      message: maxAge is at least 1h
                  cloudInit:
                    properties:
                      packages:
                        items:
                          maxLength: 200
                          pattern: ^[A-Za-z0-9]([A-Za-z0-9_.+:~=-]*[A-Za-z0-9+])?$
                          type: string
                        maxItems: 100
                        type: array
                        description: Installed as soon as the VM has a route out.
                      files:
                        items:
                          properties:
                            path:
                              maxLength: 255
                              pattern: ^(/(\.?[A-Za-z0-9_@:+=,~-][A-Za-z0-9_@:+=,~.-]*))+$
                              type: string
                              description: An absolute path.
                              x-kubernetes-validations:
                              - rule: '!(self in [''/etc/default/ssh'', ''/etc/group'', ''/etc/hosts.deny'',
                                  ''/etc/nologin'', ''/etc/pam.d/sshd'', ''/etc/passwd'', ''/etc/shadow'',
                                  ''/run/nologin'']) && ![''/etc/ssh/'', ''/etc/systemd/system/capz-bastion'',
                                  ''/etc/systemd/system/ssh'', ''/home/capi/.ssh/'', ''/lib/systemd/system/ssh'',
                                  ''/usr/lib/systemd/system/ssh'', ''/usr/local/lib/capz-bastion/''].exists(prefix,
                                  self.startsWith(prefix))'
                                message: no path starts with /etc/ssh/, /etc/systemd/system/capz-bastion,
                                  /etc/systemd/system/ssh, /home/capi/.ssh/, /lib/systemd/system/ssh,
                                  /usr/lib/systemd/system/ssh, /usr/local/lib/capz-bastion/, or is /etc/default/ssh,
                                  /etc/group, /etc/hosts.deny, /etc/nologin, /etc/pam.d/sshd, /etc/passwd,
                                  /etc/shadow, /run/nologin
                            content:
                              maxLength: 65535
                              type: string
                              description: The text, written as it is.
                            contentFrom:
                              properties:
                                secret:
                                  properties:
                                    name:
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                      type: string
                                      description: The Secret, in the Bastion's namespace.
                                    key:
                                      maxLength: 253
                                      pattern: ^[A-Za-z0-9_.-]+$
                                      type: string
                                      description: The key that holds the content.
                                  required:
                                  - name
                                  - key
                                  type: object
                                  description: A change to this key replaces the VMs.
                              required:
                              - secret
                              type: object
                              description: Where to read the content.
                            permissions:
                              maxLength: 4
                              pattern: ^0?[0-7]{3}$
                              type: string
                              description: In quotes. Defaults to 0644, or to 0600 for content from a
                                Secret.
                            owner:
                              maxLength: 65
                              pattern: ^[a-z_][a-z0-9_-]*(:[a-z_][a-z0-9_-]*)?$
                              type: string
                              description: user or user:group, set after the packages. Defaults to root.
                          required:
                          - path
                          type: object
                          x-kubernetes-validations:
                          - rule: '(has(self.content) ? 1 : 0) + (has(self.contentFrom) ? 1 : 0) == 1'
                            message: set exactly one of content, contentFrom
                        maxItems: 50
                        type: array
                        description: Written before the packages are installed.
                      caCerts:
                        items:
                          maxLength: 65535
                          type: string
                        maxItems: 20
                        type: array
                        description: PEM certificates for the system's trust store.
                      commands:
                        items:
                          maxLength: 65535
                          type: string
                        maxItems: 50
                        type: array
                        description: Shell commands, run once as root after the packages, in this order.
                    type: object
                    description: Additions to our cloud-init. Changing them replaces the VMs.
                    x-kubernetes-validations:
                    - rule: '(has(self.files) ? self.files.map(f, has(f.content) ? size(f.content) : 0).sum()
                        : 0) + (has(self.caCerts) ? self.caCerts.map(c, size(c)).sum() : 0) + (has(self.commands)
                        ? self.commands.map(c, size(c)).sum() : 0) <= 65535'
                      message: Azure takes 65,535 bytes of cloud-init, ours included
                type: object
                description: Jump VMs that belong to the cluster.
                x-kubernetes-validations:
                - rule: '!has(self.bootstrapDataSecretName) || !(has(self.sshPublicKeys))'
                  message: bootstrapDataSecretName replaces our cloud-init whole, so it excludes sshPublicKeys
                - rule: '!has(self.cloudInit) || !(has(self.bootstrapDataSecretName))'
                  message: cloudInit adds to our own cloud-init, so it excludes bootstrapDataSecretName
                - rule: '!has(self.machineRef) || !(has(self.replicas) || has(self.sshPublicKeys) || has(self.bootstrapDataSecretName)
                    || has(self.azureMachineTemplates) || has(self.vmSize) || has(self.image) || has(self.failureDomains)
                    || has(self.subnet) || has(self.metadata) || has(self.onDemand) || has(self.maxAge)
                    || has(self.cloudInit))'
                  message: machineRef names a VM that you run, so it excludes replicas, sshPublicKeys,
                    bootstrapDataSecretName, azureMachineTemplates, vmSize, image, failureDomains, subnet,
                    metadata, onDemand, maxAge, cloudInit
                - rule: '!has(self.onDemand) || !has(self.replicas) || self.replicas > 0'
                  message: onDemand needs at least one replica to wake
              controlPlaneNode:
                properties:
                  allowedCIDRs:
                    items:
                      maxLength: 100
                      type: string
                    maxItems: 1000
                    type: array
                    description: 'Who may reach port 22: addresses, CIDR ranges, VirtualNetwork, Internet
                      or *. With neither this nor an ingress rule, the port is closed until a grant opens
                      it.'
                    x-kubernetes-validations:
                    - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                      optionalOldSelf: true
                      message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                    - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                        || s in oldSelf)
                      message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                    - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                      optionalOldSelf: true
                      message: each number in an IPv4 address is at most 255
                    - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                        || s in oldSelf)
                      message: each number in an IPv4 address is at most 255
                  securityGroup:
                    properties:
                      name:
                        maxLength: 80
                        pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                        type: string
                        description: The NSG, in the vnet's resource group. An existing one is borrowed.
                      ingressRules:
                        items:
                          properties:
                            name:
                              maxLength: 80
                              pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                              type: string
                              description: Names the rule. In Azure it gets a prefix of ours.
                            description:
                              maxLength: 140
                              type: string
                              description: Shown in Azure.
                            protocol:
                              enum:
                              - Tcp
                              - Udp
                              - Icmp
                              - '*'
                              type: string
                              description: Defaults to Tcp.
                            direction:
                              enum:
                              - Inbound
                              - Outbound
                              type: string
                              description: Defaults to Inbound.
                            action:
                              enum:
                              - Allow
                              - Deny
                              type: string
                              description: Defaults to Allow.
                            priority:
                              maximum: 4096
                              minimum: 100
                              type: integer
                              description: Orders your rules. We use the number if it is free and ahead
                                of our final deny. Otherwise we renumber the rules and keep their order.
                            source:
                              maxLength: 100
                              type: string
                              description: One address, CIDR range or service tag.
                            sources:
                              items:
                                maxLength: 100
                                type: string
                              maxItems: 200
                              minItems: 1
                              type: array
                              description: Addresses, CIDR ranges or service tags.
                            sourcePorts:
                              x-kubernetes-int-or-string: true
                              description: A port, a range or *. Defaults to *.
                            destination:
                              maxLength: 100
                              type: string
                              description: Defaults to the bastion. On a shared NSG it must lie inside
                                the bastion.
                            destinationPorts:
                              x-kubernetes-int-or-string: true
                              description: A port, a range or *. Defaults to 22.
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - rule: '(has(self.source) ? 1 : 0) + (has(self.sources) ? 1 : 0) == 1'
                            message: set exactly one of source, sources
                        maxItems: 50
                        type: array
                        description: Rules in CAPZ's form, for what allowedCIDRs can't say.
                        x-kubernetes-validations:
                        - rule: oldSelf.hasValue() || self.all(r, (!has(r.source) || !r.source.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                            && (!has(r.destination) || !r.destination.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                            && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))))
                          optionalOldSelf: true
                          message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                        - rule: self == oldSelf || self.all(r, r in oldSelf || (!has(r.source) || !r.source.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                            && (!has(r.destination) || !r.destination.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                            && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))))
                          message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                        - rule: oldSelf.hasValue() || self.all(r, (!has(r.source) || !r.source.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                            && (!has(r.destination) || !r.destination.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                            && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))))
                          optionalOldSelf: true
                          message: each number in an IPv4 address is at most 255
                        - rule: self == oldSelf || self.all(r, r in oldSelf || (!has(r.source) || !r.source.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                            && (!has(r.destination) || !r.destination.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                            && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))))
                          message: each number in an IPv4 address is at most 255
                        - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, has(i.sourcePorts)
                            && type(i.sourcePorts) == string ? size(i.sourcePorts) : 0).max()) <= 100'
                          optionalOldSelf: true
                          message: 'bastion size limit: at most 100 characters in each sourcePorts, or
                            no more than is stored; write a port or a range'
                        - rule: '(size(self) == 0 ? 0 : self.map(i, has(i.sourcePorts) && type(i.sourcePorts)
                            == string ? size(i.sourcePorts) : 0).max()) <= [100, (size(oldSelf) == 0 ?
                            0 : oldSelf.map(i, has(i.sourcePorts) && type(i.sourcePorts) == string ? size(i.sourcePorts)
                            : 0).max())].max()'
                          message: 'bastion size limit: at most 100 characters in each sourcePorts, or
                            no more than is stored; write a port or a range'
                        - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, has(i.destinationPorts)
                            && type(i.destinationPorts) == string ? size(i.destinationPorts) : 0).max())
                            <= 100'
                          optionalOldSelf: true
                          message: 'bastion size limit: at most 100 characters in each destinationPorts,
                            or no more than is stored; write a port or a range'
                        - rule: '(size(self) == 0 ? 0 : self.map(i, has(i.destinationPorts) && type(i.destinationPorts)
                            == string ? size(i.destinationPorts) : 0).max()) <= [100, (size(oldSelf) ==
                            0 ? 0 : oldSelf.map(i, has(i.destinationPorts) && type(i.destinationPorts)
                            == string ? size(i.destinationPorts) : 0).max())].max()'
                          message: 'bastion size limit: at most 100 characters in each destinationPorts,
                            or no more than is stored; write a port or a range'
                    type: object
                    description: The network security group and its rules.
                type: object
                description: The control plane nodes, through the API server's load balancer.
              closePublicSSH:
                type: boolean
                description: Whether to shut the control plane's port 22 to the internet. By default it
                  is shut once there is another way in, except for an azureBastion that CAPZ builds.
              deletionPolicy:
                enum:
                - Delete
                - Orphan
                type: string
                description: Orphan leaves everything in place on removal. Defaults to Delete.
              access:
                properties:
                  certificates:
                    type: boolean
                    description: Give each grant a short-lived SSH certificate from the cluster's own
                      CA. Changing it replaces the jump VMs.
                  nodeLogin:
                    enum:
                    - Preinstalled
                    - RunCommand
                    type: string
                    description: Preinstalled, the default, never touches a node. RunCommand lets a grant
                      in on its targets through Azure, so whoever may create a grant is root on the nodes.
                  requireReason:
                    type: boolean
                    description: Refuse a grant without a reason.
                  requireApproval:
                    type: boolean
                    description: A grant opens nothing until a second person approves it.
                  maxDuration:
                    maxLength: 21
                    minLength: 2
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                    type: string
                    description: The longest grant, such as 30m or 4h. The default and ceiling is 24h.
                    x-kubernetes-validations:
                    - rule: duration(self) > duration('0s') && duration(self) <= duration('24h')
                      message: maxDuration lies between 1s and 24h
                  grantableCIDRs:
                    items:
                      maxLength: 100
                      type: string
                    maxItems: 200
                    type: array
                    description: The ranges in which a grant's sources must lie. Defaults to any; an empty
                      list allows only grants without sources.
                    x-kubernetes-validations:
                    - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                      optionalOldSelf: true
                      message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                    - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                        || s in oldSelf)
                      message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                    - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                      optionalOldSelf: true
                      message: each number in an IPv4 address is at most 255
                    - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                        || s in oldSelf)
                      message: each number in an IPv4 address is at most 255
                type: object
                description: How people log in, and the rules for grants.
              clusterName:
                maxLength: 63
                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                type: string
                description: The Cluster, in the same namespace. Immutable.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: clusterName is immutable
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - rule: '(has(self.azureBastion) ? 1 : 0) + (has(self.azureMachine) ? 1 : 0) + (has(self.controlPlaneNode)
                ? 1 : 0) == 1'
              message: set exactly one of azureBastion, azureMachine, controlPlaneNode
            - rule: 'oldSelf.hasValue() || (has(self.azureMachine) && has(self.azureMachine.allowedCIDRs)
                ? size(self.azureMachine.allowedCIDRs) : 0) + (has(self.azureMachine) && has(self.azureMachine.securityGroup)
                && has(self.azureMachine.securityGroup.ingressRules) ? self.azureMachine.securityGroup.ingressRules.map(r,
                has(r.sources) ? size(r.sources) : 1).sum() : 0) + (has(self.controlPlaneNode) && has(self.controlPlaneNode.allowedCIDRs)
                ? size(self.controlPlaneNode.allowedCIDRs) : 0) + (has(self.controlPlaneNode) && has(self.controlPlaneNode.securityGroup)
                && has(self.controlPlaneNode.securityGroup.ingressRules) ? self.controlPlaneNode.securityGroup.ingressRules.map(r,
                has(r.sources) ? size(r.sources) : 1).sum() : 0) <= 3500'
              optionalOldSelf: true
              message: 'bastion size limit: at most 3,500 sources in allowedCIDRs and ingressRules together,
                or no more than is stored; merge them into wider ranges, or remove some'
            - rule: '(has(self.azureMachine) && has(self.azureMachine.allowedCIDRs) ? size(self.azureMachine.allowedCIDRs)
                : 0) + (has(self.azureMachine) && has(self.azureMachine.securityGroup) && has(self.azureMachine.securityGroup.ingressRules)
                ? self.azureMachine.securityGroup.ingressRules.map(r, has(r.sources) ? size(r.sources)
                : 1).sum() : 0) + (has(self.controlPlaneNode) && has(self.controlPlaneNode.allowedCIDRs)
                ? size(self.controlPlaneNode.allowedCIDRs) : 0) + (has(self.controlPlaneNode) && has(self.controlPlaneNode.securityGroup)
                && has(self.controlPlaneNode.securityGroup.ingressRules) ? self.controlPlaneNode.securityGroup.ingressRules.map(r,
                has(r.sources) ? size(r.sources) : 1).sum() : 0) <= [3500, (has(oldSelf.azureMachine)
                && has(oldSelf.azureMachine.allowedCIDRs) ? size(oldSelf.azureMachine.allowedCIDRs) :
                0) + (has(oldSelf.azureMachine) && has(oldSelf.azureMachine.securityGroup) && has(oldSelf.azureMachine.securityGroup.ingressRules)
                ? oldSelf.azureMachine.securityGroup.ingressRules.map(r, has(r.sources) ? size(r.sources)
                : 1).sum() : 0) + (has(oldSelf.controlPlaneNode) && has(oldSelf.controlPlaneNode.allowedCIDRs)
                ? size(oldSelf.controlPlaneNode.allowedCIDRs) : 0) + (has(oldSelf.controlPlaneNode) &&
                has(oldSelf.controlPlaneNode.securityGroup) && has(oldSelf.controlPlaneNode.securityGroup.ingressRules)
                ? oldSelf.controlPlaneNode.securityGroup.ingressRules.map(r, has(r.sources) ? size(r.sources)
                : 1).sum() : 0)].max()'
              message: 'bastion size limit: at most 3,500 sources in allowedCIDRs and ingressRules together,
                or no more than is stored; merge them into wider ranges, or remove some'
            description: What is wanted.
          status:
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status is for.
              strategy:
                type: string
                description: The strategy that is in effect.
              endpoints:
                items:
                  properties:
                    name:
                      type: string
                      description: The replica, machine or Azure Bastion host.
                    address:
                      type: string
                      description: Where to connect.
                    port:
                      type: integer
                      description: The port at that address.
                    user:
                      type: string
                      description: The SSH user.
                    zone:
                      type: string
                      description: The availability zone, if any.
                    hostKey:
                      type: string
                      description: The public host key, where we generated it.
                    keyFingerprints:
                      items:
                        type: string
                      type: array
                      description: The keys that the running VM trusts.
                    ready:
                      type: boolean
                      description: Whether the host runs and has its address.
                    machine:
                      type: string
                      description: The AzureMachine that serves the endpoint now.
                    resourceID:
                      type: string
                      description: An Azure Bastion host's resource ID.
                    sku:
                      type: string
                      description: An Azure Bastion host's SKU.
                    tunneling:
                      type: boolean
                      description: Whether that host lets native clients in.
                    userCAs:
                      items:
                        type: string
                      type: array
                      description: The fingerprints of the CAs that the running jump VM trusts.
                  required:
                  - name
                  - port
                  - ready
                  type: object
                type: array
                description: The hosts that users connect to.
              conditions:
                items:
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                      description: Whether it holds.
                    reason:
                      type: string
                      description: A stable word for scripts.
                    message:
                      type: string
                      description: The field, the cause and the fix.
                    observedGeneration:
                      type: integer
                      description: The generation that it was judged for.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
                description: Ready, NetworkReady, HostsReady, UpToDate and PublicSSHClosed; and SourceLost
                  while the AzureCluster's field is missing without proof of an edit.
              warnings:
                items:
                  properties:
                    reason:
                      type: string
                      description: A stable word for scripts.
                    field:
                      type: string
                      description: The field that it is about.
                    message:
                      type: string
                      description: What deserves a look.
                    fix:
                      type: string
                      description: What to do about it.
                  required:
                  - reason
                  - message
                  type: object
                type: array
                description: What works, but deserves a look.
              userCA:
                type: string
                description: The public key of the user CA. During a rotation, two lines.
            type: object
            description: What was observed.
    selectableFields:
    - jsonPath: .spec.clusterName
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bastiongrants.bastion.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ''
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: bastion.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: BastionGrant
    plural: bastiongrants
    singular: bastiongrant
    categories:
    - cluster-api
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Cluster
      type: string
      jsonPath: .spec.clusterName
    - name: From
      type: string
      jsonPath: .spec.cidrs
    - name: Expires
      type: string
      jsonPath: .spec.expiresAt
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: User
      type: string
      jsonPath: .spec.user
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Opens a cluster's bastion to a person or a few sources until it expires.
        required:
        - spec
        properties:
          spec:
            properties:
              clusterName:
                maxLength: 63
                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                type: string
                description: The Cluster, in the same namespace. Immutable.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: clusterName is immutable
              cidrs:
                items:
                  maxLength: 100
                  type: string
                maxItems: 8
                type: array
                description: 'Up to 8 addresses or ranges, none wider than /24 (IPv6: /56). With a publicKey
                  it may be empty, for an address that is already allowed.'
                x-kubernetes-validations:
                - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                  optionalOldSelf: true
                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                    || s in oldSelf)
                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                  optionalOldSelf: true
                  message: each number in an IPv4 address is at most 255
                - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                    || s in oldSelf)
                  message: each number in an IPv4 address is at most 255
              expiresAt:
                format: date-time
                type: string
                description: When access ends, at most 24 hours ahead.
              reason:
                maxLength: 500
                type: string
                description: Why access is needed. It goes into the record, events and log.
              user:
                maxLength: 512
                type: string
                description: Your own Kubernetes user name. Immutable.
              publicKey:
                maxLength: 4096
                type: string
                description: The Ed25519, ECDSA or RSA key to certify, as in a .pub file. Immutable.
              targets:
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                  type: string
                maxItems: 50
                type: array
                description: The Machines to log in to. None means all that trust the CA. Immutable.
              approvedBy:
                maxLength: 512
                type: string
                description: Another person with the verb `approve` sets it to their own name.
              revokedBy:
                maxLength: 512
                type: string
                description: Set it to your own name to end the grant.
              wakeOnly:
                type: boolean
                description: Lets a grant have neither cidrs nor a publicKey. It then only keeps an on-demand
                  bastion awake.
            required:
            - clusterName
            - expiresAt
            type: object
            description: What is wanted.
            x-kubernetes-validations:
            - rule: (has(self.cidrs) && size(self.cidrs) > 0) || (has(self.publicKey) && self.publicKey
                != '') || (has(self.wakeOnly) && self.wakeOnly)
              message: set cidrs, publicKey or both; or else wakeOnly
          status:
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status is for.
              conditions:
                items:
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                      description: Whether it holds.
                    reason:
                      type: string
                      description: A stable word for scripts.
                    message:
                      type: string
                      description: The field, the cause and the fix.
                    observedGeneration:
                      type: integer
                      description: The generation that it was judged for.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
                description: Ready says that the grant is in force, or why it can't be. Overdue is there
                  from the grant's end until its rule is seen gone.
              policyVersion:
                type: string
                description: The admission policy that vouches for the names. Empty if none does.
              certificate:
                type: string
                description: The SSH certificate, renewed while in force.
              certificateExpiresAt:
                type: string
                description: When the last certificate ends.
              nodeKeys:
                items:
                  properties:
                    name:
                      type: string
                      description: The VM.
                    digest:
                      type: string
                      description: A hash of what was installed, to tell when it is outdated.
                  required:
                  - name
                  - digest
                  type: object
                type: array
                description: Where Run Command has let the grant in.
              startsAt:
                type: string
                description: 'On an on-demand bastion, from when maxDuration counts: the grant''s creation,
                  or the end of its wait for the hosts. During that wait, the latest that it can be.'
            type: object
            description: What was observed.
    selectableFields:
    - jsonPath: .spec.clusterName
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bastiongrantrecords.bastion.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ''
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: bastion.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: BastionGrantRecord
    plural: bastiongrantrecords
    singular: bastiongrantrecord
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Cluster
      type: string
      jsonPath: .spec.clusterName
    - name: User
      type: string
      jsonPath: .spec.user
    - name: State
      type: string
      jsonPath: .spec.state
    - name: Opened
      type: string
      jsonPath: .spec.openedAt
    - name: Closed
      type: string
      jsonPath: .spec.closedAt
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Who asked for a grant, and what became of it. Only the controller writes it.
        required:
        - spec
        properties:
          spec:
            properties:
              clusterName:
                maxLength: 63
                type: string
                description: The Cluster, in the same namespace.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: clusterName is immutable
              grant:
                type: string
                description: The BastionGrant's name.
              grantUID:
                type: string
                description: The BastionGrant's UID.
              user:
                type: string
                description: Who asked.
              verified:
                type: boolean
                description: Whether the admission policy vouched for the names in this record.
              approvedBy:
                type: string
                description: Who approved.
              revokedBy:
                type: string
                description: Who revoked. Empty if the grant was only deleted.
              reason:
                type: string
                description: Why access was needed.
              cidrs:
                items:
                  type: string
                type: array
                description: Every source that the grant has listed.
              targets:
                items:
                  type: string
                type: array
                description: The Machines that were named. None means all.
              keyFingerprint:
                type: string
                description: The key, as sshd logs it.
              state:
                type: string
                description: InForce, or the reason why the grant ended or was refused.
              requestedAt:
                type: string
                description: When the grant was created.
              expiresAt:
                type: string
                description: When it was last set to expire.
              openedAt:
                type: string
                description: When we began to open it. Empty if we never did.
              endedAt:
                type: string
                description: When it expired, was revoked or lost its permission.
              closedAt:
                type: string
                description: 'From when nothing new could be started: its rule was seen gone, and its
                  last certificate has ended. That can be up to 5 minutes ahead.'
              keysOn:
                items:
                  type: string
                type: array
                description: The VMs from which Run Command has yet to remove the grant's key.
            required:
            - clusterName
            type: object
            description: What happened.
    selectableFields:
    - jsonPath: .spec.clusterName
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bastionsets.bastion.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ''
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: bastion.cluster.x-k8s.io
  scope: Cluster
  names:
    kind: BastionSet
    plural: bastionsets
    singular: bastionset
    categories:
    - cluster-api
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Matched
      type: integer
      jsonPath: .status.matched
    - name: Available
      type: integer
      jsonPath: .status.ready
    - name: Up-to-date
      type: integer
      jsonPath: .status.upToDate
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Writes a Bastion for each cluster that it selects. It is cluster-scoped.
        required:
        - spec
        properties:
          spec:
            properties:
              namespaceSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                    description: Labels that must all be there.
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                          description: The label.
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                          description: The test.
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 1000
                          type: array
                          description: What In and NotIn compare with.
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                        message: In and NotIn need values, and the other operators take none
                    maxItems: 50
                    type: array
                    description: Requirements that must all hold.
                type: object
                description: Selects Namespaces. {} means all.
              clusterSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                    description: Labels that must all be there.
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                          description: The label.
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                          description: The test.
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 1000
                          type: array
                          description: What In and NotIn compare with.
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                        message: In and NotIn need values, and the other operators take none
                    maxItems: 50
                    type: array
                    description: Requirements that must all hold.
                type: object
                description: Selects Clusters in them. {} means all.
              maxUnavailable:
                x-kubernetes-int-or-string: true
                description: How many clusters a change that replaces hosts may reach at a time. A percentage
                  is rounded down, to at least 1. Defaults to 10%.
                x-kubernetes-validations:
                - rule: 'type(self) == int ? self > 0 && self < 1000000000 : self.matches(''^([1-9][0-9]{0,8}|([1-9][0-9]?|100)%)$'')'
                  message: maxUnavailable is a number from 1, or a percentage from 1% to 100%
              prune:
                type: boolean
                description: Delete the Bastion of a cluster that stops matching, and all of them with
                  the set. That opens public SSH again. Defaults to false.
              template:
                properties:
                  spec:
                    properties:
                      azureBastion:
                        properties:
                          name:
                            maxLength: 80
                            pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                            type: string
                            description: Defaults to <cluster>-azure-bastion.
                          subnet:
                            properties:
                              name:
                                type: string
                                description: Azure accepts no other name.
                                enum:
                                - AzureBastionSubnet
                              role:
                                type: string
                                description: Accepted as CAPZ writes it.
                                enum:
                                - bastion
                              cidrBlocks:
                                items:
                                  maxLength: 100
                                  type: string
                                maxItems: 2
                                type: array
                                description: A /26 or larger. Defaults to a free block at the top of the
                                  vnet.
                                x-kubernetes-validations:
                                - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                  optionalOldSelf: true
                                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                                - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                                    || s in oldSelf)
                                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                                - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                  optionalOldSelf: true
                                  message: each number in an IPv4 address is at most 255
                                - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                                    || s in oldSelf)
                                  message: each number in an IPv4 address is at most 255
                              securityGroup:
                                properties:
                                  name:
                                    maxLength: 80
                                    pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                    type: string
                                    description: Defaults to <cluster>-azure-bastion-nsg. An existing
                                      one is borrowed.
                                type: object
                                description: The subnet's NSG.
                            type: object
                            description: The host's subnet.
                          publicIP:
                            properties:
                              name:
                                maxLength: 80
                                pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                type: string
                                description: In the cluster's resource group. An existing one is borrowed.
                              dnsName:
                                maxLength: 253
                                type: string
                                description: A DNS label, or a full name whose first label is used.
                            type: object
                            description: The host's address.
                          sku:
                            enum:
                            - Basic
                            - Standard
                            type: string
                            description: Defaults to Standard. Basic works only in the Azure portal.
                          enableTunneling:
                            type: boolean
                            description: Lets ssh and other native clients in. Defaults to true on Standard.
                          allowedCIDRs:
                            items:
                              maxLength: 100
                              type: string
                            maxItems: 1000
                            type: array
                            description: Who may reach the host's port 443, behind which Azure asks for
                              a login. Defaults to the internet.
                            x-kubernetes-validations:
                            - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                              optionalOldSelf: true
                              message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                            - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                                || s in oldSelf)
                              message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                            - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                              optionalOldSelf: true
                              message: each number in an IPv4 address is at most 255
                            - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                                || s in oldSelf)
                              message: each number in an IPv4 address is at most 255
                          existing:
                            properties:
                              id:
                                maxLength: 1024
                                minLength: 1
                                type: string
                                description: The resource ID of a host in this vnet or a peered one.
                            required:
                            - id
                            type: object
                            description: Use a hub's host and build none.
                          onDemand:
                            properties:
                              idleAfter:
                                maxLength: 21
                                minLength: 2
                                pattern: ^([0-9]{1,4}d|([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?)$
                                type: string
                                description: How long the hosts stay after the last grant. Defaults to
                                  30m.
                                x-kubernetes-validations:
                                - rule: 'self.endsWith(''d'') ? !self.matches(''^0+d$'') : duration(self)
                                    >= duration(''1s'')'
                                  message: idleAfter is at least 1s
                            type: object
                            description: 'Run the host only while a grant is in force, and a while longer.
                              Only in a Bastion: CAPZ''s schema for bastionSpec drops it.'
                        type: object
                        description: Azure's managed Bastion host.
                        x-kubernetes-validations:
                        - rule: '!has(self.existing) || !(has(self.name) || has(self.subnet) || has(self.publicIP)
                            || has(self.sku) || has(self.enableTunneling) || has(self.allowedCIDRs) ||
                            has(self.onDemand))'
                          message: existing names a host that someone else runs, so it excludes name,
                            subnet, publicIP, sku, enableTunneling, allowedCIDRs, onDemand
                        - rule: '!has(self.enableTunneling) || !self.enableTunneling || !has(self.sku)
                            || self.sku != ''Basic'''
                          message: enableTunneling needs sku Standard
                      azureMachine:
                        properties:
                          allowedCIDRs:
                            items:
                              maxLength: 100
                              type: string
                            maxItems: 1000
                            type: array
                            description: 'Who may reach port 22: addresses, CIDR ranges, VirtualNetwork,
                              Internet or *. With neither this nor an ingress rule, the port is closed
                              until a grant opens it.'
                            x-kubernetes-validations:
                            - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                              optionalOldSelf: true
                              message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                            - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                                || s in oldSelf)
                              message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                            - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                              optionalOldSelf: true
                              message: each number in an IPv4 address is at most 255
                            - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                                || s in oldSelf)
                              message: each number in an IPv4 address is at most 255
                          securityGroup:
                            properties:
                              name:
                                maxLength: 80
                                pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                type: string
                                description: The NSG, in the vnet's resource group. An existing one is
                                  borrowed.
                              ingressRules:
                                items:
                                  properties:
                                    name:
                                      maxLength: 80
                                      pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                      type: string
                                      description: Names the rule. In Azure it gets a prefix of ours.
                                    description:
                                      maxLength: 140
                                      type: string
                                      description: Shown in Azure.
                                    protocol:
                                      enum:
                                      - Tcp
                                      - Udp
                                      - Icmp
                                      - '*'
                                      type: string
                                      description: Defaults to Tcp.
                                    direction:
                                      enum:
                                      - Inbound
                                      - Outbound
                                      type: string
                                      description: Defaults to Inbound.
                                    action:
                                      enum:
                                      - Allow
                                      - Deny
                                      type: string
                                      description: Defaults to Allow.
                                    priority:
                                      maximum: 4096
                                      minimum: 100
                                      type: integer
                                      description: Orders your rules. We use the number if it is free
                                        and ahead of our final deny. Otherwise we renumber the rules and
                                        keep their order.
                                    source:
                                      maxLength: 100
                                      type: string
                                      description: One address, CIDR range or service tag.
                                    sources:
                                      items:
                                        maxLength: 100
                                        type: string
                                      maxItems: 200
                                      minItems: 1
                                      type: array
                                      description: Addresses, CIDR ranges or service tags.
                                    sourcePorts:
                                      x-kubernetes-int-or-string: true
                                      description: A port, a range or *. Defaults to *.
                                    destination:
                                      maxLength: 100
                                      type: string
                                      description: Defaults to the bastion. On a shared NSG it must lie
                                        inside the bastion.
                                    destinationPorts:
                                      x-kubernetes-int-or-string: true
                                      description: A port, a range or *. Defaults to 22.
                                  required:
                                  - name
                                  type: object
                                  x-kubernetes-validations:
                                  - rule: '(has(self.source) ? 1 : 0) + (has(self.sources) ? 1 : 0) ==
                                      1'
                                    message: set exactly one of source, sources
                                maxItems: 50
                                type: array
                                description: Rules in CAPZ's form, for what allowedCIDRs can't say.
                                x-kubernetes-validations:
                                - rule: oldSelf.hasValue() || self.all(r, (!has(r.source) || !r.source.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                    && (!has(r.destination) || !r.destination.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                    && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))))
                                  optionalOldSelf: true
                                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                                - rule: self == oldSelf || self.all(r, r in oldSelf || (!has(r.source)
                                    || !r.source.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                    && (!has(r.destination) || !r.destination.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                    && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))))
                                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                                - rule: oldSelf.hasValue() || self.all(r, (!has(r.source) || !r.source.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                    && (!has(r.destination) || !r.destination.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                    && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))))
                                  optionalOldSelf: true
                                  message: each number in an IPv4 address is at most 255
                                - rule: self == oldSelf || self.all(r, r in oldSelf || (!has(r.source)
                                    || !r.source.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                    && (!has(r.destination) || !r.destination.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                    && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))))
                                  message: each number in an IPv4 address is at most 255
                                - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, has(i.sourcePorts)
                                    && type(i.sourcePorts) == string ? size(i.sourcePorts) : 0).max())
                                    <= 100'
                                  optionalOldSelf: true
                                  message: 'bastion size limit: at most 100 characters in each sourcePorts,
                                    or no more than is stored; write a port or a range'
                                - rule: '(size(self) == 0 ? 0 : self.map(i, has(i.sourcePorts) && type(i.sourcePorts)
                                    == string ? size(i.sourcePorts) : 0).max()) <= [100, (size(oldSelf)
                                    == 0 ? 0 : oldSelf.map(i, has(i.sourcePorts) && type(i.sourcePorts)
                                    == string ? size(i.sourcePorts) : 0).max())].max()'
                                  message: 'bastion size limit: at most 100 characters in each sourcePorts,
                                    or no more than is stored; write a port or a range'
                                - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, has(i.destinationPorts)
                                    && type(i.destinationPorts) == string ? size(i.destinationPorts) :
                                    0).max()) <= 100'
                                  optionalOldSelf: true
                                  message: 'bastion size limit: at most 100 characters in each destinationPorts,
                                    or no more than is stored; write a port or a range'
                                - rule: '(size(self) == 0 ? 0 : self.map(i, has(i.destinationPorts) &&
                                    type(i.destinationPorts) == string ? size(i.destinationPorts) : 0).max())
                                    <= [100, (size(oldSelf) == 0 ? 0 : oldSelf.map(i, has(i.destinationPorts)
                                    && type(i.destinationPorts) == string ? size(i.destinationPorts) :
                                    0).max())].max()'
                                  message: 'bastion size limit: at most 100 characters in each destinationPorts,
                                    or no more than is stored; write a port or a range'
                            type: object
                            description: The network security group and its rules.
                          replicas:
                            maximum: 10
                            minimum: 0
                            type: integer
                            description: How many jump VMs, from 0 to 10. Defaults to 1.
                          sshPublicKeys:
                            items:
                              type: string
                            maxItems: 200
                            type: array
                            description: OpenSSH public keys that may log in as capi, one per item. Defaults
                              to the key of the control plane's machine template, or with access.certificates
                              to none.
                            x-kubernetes-validations:
                            - rule: oldSelf.hasValue() || self.map(key, size(key)).sum() <= 131072
                              optionalOldSelf: true
                              message: 'bastion size limit: at most 131,072 characters in all keys, or
                                no more than is stored; use fewer or Ed25519 keys'
                            - rule: self.map(key, size(key)).sum() <= [131072, oldSelf.map(key, size(key)).sum()].max()
                              message: 'bastion size limit: at most 131,072 characters in all keys, or
                                no more than is stored; use fewer or Ed25519 keys'
                          bootstrapDataSecretName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                            type: string
                            description: A Secret whose key `value` replaces our cloud-init.
                          azureMachineTemplates:
                            items:
                              properties:
                                name:
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                  description: The object's name, in the Bastion's namespace.
                              required:
                              - name
                              type: object
                            maxItems: 10
                            type: array
                            description: Your AzureMachineTemplates, taken in turn. We build from copies.
                          machineRef:
                            properties:
                              name:
                                maxLength: 253
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                                description: The object's name, in the Bastion's namespace.
                            required:
                            - name
                            type: object
                            description: An AzureMachine of this cluster to use as the jump host.
                          vmSize:
                            maxLength: 80
                            pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                            type: string
                            description: Defaults to Standard_B2als_v2.
                          image:
                            properties:
                              id:
                                maxLength: 1024
                                minLength: 1
                                type: string
                                description: An image's resource ID.
                              marketplace:
                                properties:
                                  publisher:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: The image's publisher.
                                  offer:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: The image's offer.
                                  sku:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: The image's SKU.
                                  version:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: A version, or latest.
                                  thirdPartyImage:
                                    type: boolean
                                    description: Whether the image needs a plan.
                                required:
                                - publisher
                                - offer
                                - sku
                                - version
                                type: object
                                description: A marketplace image.
                              computeGallery:
                                properties:
                                  gallery:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: The gallery's name.
                                  name:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: The image's name.
                                  version:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: A version, or latest.
                                  subscriptionID:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: A private gallery's subscription.
                                  resourceGroup:
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                    description: A private gallery's resource group.
                                  plan:
                                    properties:
                                      publisher:
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                        description: The plan's publisher.
                                      offer:
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                        description: The plan's offer.
                                      sku:
                                        maxLength: 1024
                                        minLength: 1
                                        type: string
                                        description: The plan's SKU.
                                    required:
                                    - publisher
                                    - offer
                                    - sku
                                    type: object
                                    description: The marketplace plan that the image needs.
                                required:
                                - gallery
                                - name
                                - version
                                type: object
                                description: A compute gallery image.
                            type: object
                            description: Defaults to Ubuntu 24.04. Needs cloud-init.
                            x-kubernetes-validations:
                            - rule: '(has(self.id) ? 1 : 0) + (has(self.marketplace) ? 1 : 0) + (has(self.computeGallery)
                                ? 1 : 0) == 1'
                              message: set exactly one of id, marketplace, computeGallery
                          failureDomains:
                            items:
                              x-kubernetes-int-or-string: true
                            maxItems: 10
                            type: array
                            description: The zones to spread over. Defaults to all that offer the size.
                            x-kubernetes-validations:
                            - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, type(i)
                                == string ? size(i) : 0).max()) <= 100'
                              optionalOldSelf: true
                              message: 'bastion size limit: at most 100 characters in each item, or no
                                more than is stored; write a zone''s number'
                            - rule: '(size(self) == 0 ? 0 : self.map(i, type(i) == string ? size(i) :
                                0).max()) <= [100, (size(oldSelf) == 0 ? 0 : oldSelf.map(i, type(i) ==
                                string ? size(i) : 0).max())].max()'
                              message: 'bastion size limit: at most 100 characters in each item, or no
                                more than is stored; write a zone''s number'
                          subnet:
                            properties:
                              name:
                                maxLength: 80
                                pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                type: string
                                description: Defaults to <cluster>-bastion-subnet. An existing one is
                                  borrowed.
                              cidrBlocks:
                                items:
                                  maxLength: 100
                                  type: string
                                maxItems: 2
                                type: array
                                description: One range per IP family. Defaults to a free block at the
                                  top of the vnet.
                                x-kubernetes-validations:
                                - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                  optionalOldSelf: true
                                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                                - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                                    || s in oldSelf)
                                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                                - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                  optionalOldSelf: true
                                  message: each number in an IPv4 address is at most 255
                                - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                                    || s in oldSelf)
                                  message: each number in an IPv4 address is at most 255
                              routeTable:
                                properties:
                                  name:
                                    maxLength: 80
                                    pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                    type: string
                                    description: An existing route table in the vnet's resource group.
                                required:
                                - name
                                type: object
                                description: A route table to attach.
                            type: object
                            description: The jump VMs' subnet.
                          publicIP:
                            properties:
                              name:
                                maxLength: 80
                                pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                type: string
                                description: In the cluster's resource group. An existing one is borrowed.
                              dnsName:
                                maxLength: 253
                                type: string
                                description: A DNS label, or a full name whose first label is used.
                              enabled:
                                type: boolean
                                description: Set to false to arrive by VPN, at the private address.
                            type: object
                            description: 'Each replica''s address. From the second replica on, the name
                              and the DNS label end in the replica''s number: -1, -2 and so on.'
                          metadata:
                            properties:
                              labels:
                                additionalProperties:
                                  type: string
                                type: object
                                description: Labels for each Machine and AzureMachine.
                                x-kubernetes-validations:
                                - rule: oldSelf.hasValue() || size(self) <= 1000
                                  optionalOldSelf: true
                                  message: 'bastion size limit: at most 1,000 entries, or no more than
                                    is stored; remove some'
                                - rule: size(self) <= [1000, size(oldSelf)].max()
                                  message: 'bastion size limit: at most 1,000 entries, or no more than
                                    is stored; remove some'
                                - rule: oldSelf.hasValue() || size(self) > 10000 || self.map(k, size(k)
                                    + size(self[k])).sum() <= 262144
                                  optionalOldSelf: true
                                  message: 'bastion size limit: at most 262,144 characters in all keys
                                    and values, or no more than is stored; remove or shorten some'
                                - rule: size(self) > 10000 || size(oldSelf) > 10000 || self.map(k, size(k)
                                    + size(self[k])).sum() <= [262144, oldSelf.map(k, size(k) + size(oldSelf[k])).sum()].max()
                                  message: 'bastion size limit: at most 262,144 characters in all keys
                                    and values, or no more than is stored; remove or shorten some'
                                maxProperties: 200000
                              annotations:
                                additionalProperties:
                                  type: string
                                type: object
                                description: Annotations for each Machine and AzureMachine.
                                x-kubernetes-validations:
                                - rule: oldSelf.hasValue() || size(self) <= 1000
                                  optionalOldSelf: true
                                  message: 'bastion size limit: at most 1,000 entries, or no more than
                                    is stored; remove some'
                                - rule: size(self) <= [1000, size(oldSelf)].max()
                                  message: 'bastion size limit: at most 1,000 entries, or no more than
                                    is stored; remove some'
                                - rule: oldSelf.hasValue() || size(self) > 10000 || self.map(k, size(k)
                                    + size(self[k])).sum() <= 262144
                                  optionalOldSelf: true
                                  message: 'bastion size limit: at most 262,144 characters in all keys
                                    and values, or no more than is stored; remove or shorten some'
                                - rule: size(self) > 10000 || size(oldSelf) > 10000 || self.map(k, size(k)
                                    + size(self[k])).sum() <= [262144, oldSelf.map(k, size(k) + size(oldSelf[k])).sum()].max()
                                  message: 'bastion size limit: at most 262,144 characters in all keys
                                    and values, or no more than is stored; remove or shorten some'
                                maxProperties: 200000
                            type: object
                            description: Changes reach running machines in place.
                          onDemand:
                            properties:
                              idleAfter:
                                maxLength: 21
                                minLength: 2
                                pattern: ^([0-9]{1,4}d|([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?)$
                                type: string
                                description: How long the hosts stay after the last grant. Defaults to
                                  30m.
                                x-kubernetes-validations:
                                - rule: 'self.endsWith(''d'') ? !self.matches(''^0+d$'') : duration(self)
                                    >= duration(''1s'')'
                                  message: idleAfter is at least 1s
                            type: object
                            description: Run the VMs only while a grant is in force, and a while longer.
                          maxAge:
                            maxLength: 21
                            minLength: 2
                            pattern: ^([0-9]{1,4}d|([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?)$
                            type: string
                            description: Replace a VM before it is this old, such as 30d or 168h.
                            x-kubernetes-validations:
                            - rule: 'self.endsWith(''d'') ? !self.matches(''^0+d$'') : duration(self)
                                >= duration(''1h'')'
                              message: maxAge is at least 1h
                          cloudInit:
                            properties:
                              packages:
                                items:
                                  maxLength: 200
                                  pattern: ^[A-Za-z0-9]([A-Za-z0-9_.+:~=-]*[A-Za-z0-9+])?$
                                  type: string
                                maxItems: 100
                                type: array
                                description: Installed as soon as the VM has a route out.
                              files:
                                items:
                                  properties:
                                    path:
                                      maxLength: 255
                                      pattern: ^(/(\.?[A-Za-z0-9_@:+=,~-][A-Za-z0-9_@:+=,~.-]*))+$
                                      type: string
                                      description: An absolute path.
                                      x-kubernetes-validations:
                                      - rule: '!(self in [''/etc/default/ssh'', ''/etc/group'', ''/etc/hosts.deny'',
                                          ''/etc/nologin'', ''/etc/pam.d/sshd'', ''/etc/passwd'', ''/etc/shadow'',
                                          ''/run/nologin'']) && ![''/etc/ssh/'', ''/etc/systemd/system/capz-bastion'',
                                          ''/etc/systemd/system/ssh'', ''/home/capi/.ssh/'', ''/lib/systemd/system/ssh'',
                                          ''/usr/lib/systemd/system/ssh'', ''/usr/local/lib/capz-bastion/''].exists(prefix,
                                          self.startsWith(prefix))'
                                        message: no path starts with /etc/ssh/, /etc/systemd/system/capz-bastion,
                                          /etc/systemd/system/ssh, /home/capi/.ssh/, /lib/systemd/system/ssh,
                                          /usr/lib/systemd/system/ssh, /usr/local/lib/capz-bastion/, or
                                          is /etc/default/ssh, /etc/group, /etc/hosts.deny, /etc/nologin,
                                          /etc/pam.d/sshd, /etc/passwd, /etc/shadow, /run/nologin
                                    content:
                                      maxLength: 65535
                                      type: string
                                      description: The text, written as it is.
                                    contentFrom:
                                      properties:
                                        secret:
                                          properties:
                                            name:
                                              maxLength: 253
                                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                              type: string
                                              description: The Secret, in the Bastion's namespace.
                                            key:
                                              maxLength: 253
                                              pattern: ^[A-Za-z0-9_.-]+$
                                              type: string
                                              description: The key that holds the content.
                                          required:
                                          - name
                                          - key
                                          type: object
                                          description: A change to this key replaces the VMs.
                                      required:
                                      - secret
                                      type: object
                                      description: Where to read the content.
                                    permissions:
                                      maxLength: 4
                                      pattern: ^0?[0-7]{3}$
                                      type: string
                                      description: In quotes. Defaults to 0644, or to 0600 for content
                                        from a Secret.
                                    owner:
                                      maxLength: 65
                                      pattern: ^[a-z_][a-z0-9_-]*(:[a-z_][a-z0-9_-]*)?$
                                      type: string
                                      description: user or user:group, set after the packages. Defaults
                                        to root.
                                  required:
                                  - path
                                  type: object
                                  x-kubernetes-validations:
                                  - rule: '(has(self.content) ? 1 : 0) + (has(self.contentFrom) ? 1 :
                                      0) == 1'
                                    message: set exactly one of content, contentFrom
                                maxItems: 50
                                type: array
                                description: Written before the packages are installed.
                              caCerts:
                                items:
                                  maxLength: 65535
                                  type: string
                                maxItems: 20
                                type: array
                                description: PEM certificates for the system's trust store.
                              commands:
                                items:
                                  maxLength: 65535
                                  type: string
                                maxItems: 50
                                type: array
                                description: Shell commands, run once as root after the packages, in this
                                  order.
                            type: object
                            description: Additions to our cloud-init. Changing them replaces the VMs.
                            x-kubernetes-validations:
                            - rule: '(has(self.files) ? self.files.map(f, has(f.content) ? size(f.content)
                                : 0).sum() : 0) + (has(self.caCerts) ? self.caCerts.map(c, size(c)).sum()
                                : 0) + (has(self.commands) ? self.commands.map(c, size(c)).sum() : 0)
                                <= 65535'
                              message: Azure takes 65,535 bytes of cloud-init, ours included
                        type: object
                        description: Jump VMs that belong to the cluster.
                        x-kubernetes-validations:
                        - rule: '!has(self.bootstrapDataSecretName) || !(has(self.sshPublicKeys))'
                          message: bootstrapDataSecretName replaces our cloud-init whole, so it excludes
                            sshPublicKeys
                        - rule: '!has(self.cloudInit) || !(has(self.bootstrapDataSecretName))'
                          message: cloudInit adds to our own cloud-init, so it excludes bootstrapDataSecretName
                        - rule: '!has(self.machineRef) || !(has(self.replicas) || has(self.sshPublicKeys)
                            || has(self.bootstrapDataSecretName) || has(self.azureMachineTemplates) ||
                            has(self.vmSize) || has(self.image) || has(self.failureDomains) || has(self.subnet)
                            || has(self.metadata) || has(self.onDemand) || has(self.maxAge) || has(self.cloudInit))'
                          message: machineRef names a VM that you run, so it excludes replicas, sshPublicKeys,
                            bootstrapDataSecretName, azureMachineTemplates, vmSize, image, failureDomains,
                            subnet, metadata, onDemand, maxAge, cloudInit
                        - rule: '!has(self.onDemand) || !has(self.replicas) || self.replicas > 0'
                          message: onDemand needs at least one replica to wake
                      controlPlaneNode:
                        properties:
                          allowedCIDRs:
                            items:
                              maxLength: 100
                              type: string
                            maxItems: 1000
                            type: array
                            description: 'Who may reach port 22: addresses, CIDR ranges, VirtualNetwork,
                              Internet or *. With neither this nor an ingress rule, the port is closed
                              until a grant opens it.'
                            x-kubernetes-validations:
                            - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                              optionalOldSelf: true
                              message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                            - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                                || s in oldSelf)
                              message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                            - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                              optionalOldSelf: true
                              message: each number in an IPv4 address is at most 255
                            - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                                || s in oldSelf)
                              message: each number in an IPv4 address is at most 255
                          securityGroup:
                            properties:
                              name:
                                maxLength: 80
                                pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                type: string
                                description: The NSG, in the vnet's resource group. An existing one is
                                  borrowed.
                              ingressRules:
                                items:
                                  properties:
                                    name:
                                      maxLength: 80
                                      pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_])?$
                                      type: string
                                      description: Names the rule. In Azure it gets a prefix of ours.
                                    description:
                                      maxLength: 140
                                      type: string
                                      description: Shown in Azure.
                                    protocol:
                                      enum:
                                      - Tcp
                                      - Udp
                                      - Icmp
                                      - '*'
                                      type: string
                                      description: Defaults to Tcp.
                                    direction:
                                      enum:
                                      - Inbound
                                      - Outbound
                                      type: string
                                      description: Defaults to Inbound.
                                    action:
                                      enum:
                                      - Allow
                                      - Deny
                                      type: string
                                      description: Defaults to Allow.
                                    priority:
                                      maximum: 4096
                                      minimum: 100
                                      type: integer
                                      description: Orders your rules. We use the number if it is free
                                        and ahead of our final deny. Otherwise we renumber the rules and
                                        keep their order.
                                    source:
                                      maxLength: 100
                                      type: string
                                      description: One address, CIDR range or service tag.
                                    sources:
                                      items:
                                        maxLength: 100
                                        type: string
                                      maxItems: 200
                                      minItems: 1
                                      type: array
                                      description: Addresses, CIDR ranges or service tags.
                                    sourcePorts:
                                      x-kubernetes-int-or-string: true
                                      description: A port, a range or *. Defaults to *.
                                    destination:
                                      maxLength: 100
                                      type: string
                                      description: Defaults to the bastion. On a shared NSG it must lie
                                        inside the bastion.
                                    destinationPorts:
                                      x-kubernetes-int-or-string: true
                                      description: A port, a range or *. Defaults to 22.
                                  required:
                                  - name
                                  type: object
                                  x-kubernetes-validations:
                                  - rule: '(has(self.source) ? 1 : 0) + (has(self.sources) ? 1 : 0) ==
                                      1'
                                    message: set exactly one of source, sources
                                maxItems: 50
                                type: array
                                description: Rules in CAPZ's form, for what allowedCIDRs can't say.
                                x-kubernetes-validations:
                                - rule: oldSelf.hasValue() || self.all(r, (!has(r.source) || !r.source.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                    && (!has(r.destination) || !r.destination.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                    && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))))
                                  optionalOldSelf: true
                                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                                - rule: self == oldSelf || self.all(r, r in oldSelf || (!has(r.source)
                                    || !r.source.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                    && (!has(r.destination) || !r.destination.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                                    && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))))
                                  message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                                - rule: oldSelf.hasValue() || self.all(r, (!has(r.source) || !r.source.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                    && (!has(r.destination) || !r.destination.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                    && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))))
                                  optionalOldSelf: true
                                  message: each number in an IPv4 address is at most 255
                                - rule: self == oldSelf || self.all(r, r in oldSelf || (!has(r.source)
                                    || !r.source.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                    && (!has(r.destination) || !r.destination.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                                    && (!has(r.sources) || r.sources.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))))
                                  message: each number in an IPv4 address is at most 255
                                - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, has(i.sourcePorts)
                                    && type(i.sourcePorts) == string ? size(i.sourcePorts) : 0).max())
                                    <= 100'
                                  optionalOldSelf: true
                                  message: 'bastion size limit: at most 100 characters in each sourcePorts,
                                    or no more than is stored; write a port or a range'
                                - rule: '(size(self) == 0 ? 0 : self.map(i, has(i.sourcePorts) && type(i.sourcePorts)
                                    == string ? size(i.sourcePorts) : 0).max()) <= [100, (size(oldSelf)
                                    == 0 ? 0 : oldSelf.map(i, has(i.sourcePorts) && type(i.sourcePorts)
                                    == string ? size(i.sourcePorts) : 0).max())].max()'
                                  message: 'bastion size limit: at most 100 characters in each sourcePorts,
                                    or no more than is stored; write a port or a range'
                                - rule: 'oldSelf.hasValue() || (size(self) == 0 ? 0 : self.map(i, has(i.destinationPorts)
                                    && type(i.destinationPorts) == string ? size(i.destinationPorts) :
                                    0).max()) <= 100'
                                  optionalOldSelf: true
                                  message: 'bastion size limit: at most 100 characters in each destinationPorts,
                                    or no more than is stored; write a port or a range'
                                - rule: '(size(self) == 0 ? 0 : self.map(i, has(i.destinationPorts) &&
                                    type(i.destinationPorts) == string ? size(i.destinationPorts) : 0).max())
                                    <= [100, (size(oldSelf) == 0 ? 0 : oldSelf.map(i, has(i.destinationPorts)
                                    && type(i.destinationPorts) == string ? size(i.destinationPorts) :
                                    0).max())].max()'
                                  message: 'bastion size limit: at most 100 characters in each destinationPorts,
                                    or no more than is stored; write a port or a range'
                            type: object
                            description: The network security group and its rules.
                        type: object
                        description: The control plane nodes, through the API server's load balancer.
                      closePublicSSH:
                        type: boolean
                        description: Whether to shut the control plane's port 22 to the internet. By default
                          it is shut once there is another way in, except for an azureBastion that CAPZ
                          builds.
                      deletionPolicy:
                        enum:
                        - Delete
                        - Orphan
                        type: string
                        description: Orphan leaves everything in place on removal. Defaults to Delete.
                      access:
                        properties:
                          certificates:
                            type: boolean
                            description: Give each grant a short-lived SSH certificate from the cluster's
                              own CA. Changing it replaces the jump VMs.
                          nodeLogin:
                            enum:
                            - Preinstalled
                            - RunCommand
                            type: string
                            description: Preinstalled, the default, never touches a node. RunCommand lets
                              a grant in on its targets through Azure, so whoever may create a grant is
                              root on the nodes.
                          requireReason:
                            type: boolean
                            description: Refuse a grant without a reason.
                          requireApproval:
                            type: boolean
                            description: A grant opens nothing until a second person approves it.
                          maxDuration:
                            maxLength: 21
                            minLength: 2
                            pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                            type: string
                            description: The longest grant, such as 30m or 4h. The default and ceiling
                              is 24h.
                            x-kubernetes-validations:
                            - rule: duration(self) > duration('0s') && duration(self) <= duration('24h')
                              message: maxDuration lies between 1s and 24h
                          grantableCIDRs:
                            items:
                              maxLength: 100
                              type: string
                            maxItems: 200
                            type: array
                            description: The ranges in which a grant's sources must lie. Defaults to any;
                              an empty list allows only grants without sources.
                            x-kubernetes-validations:
                            - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})'))
                              optionalOldSelf: true
                              message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                            - rule: self == oldSelf || self.all(s, !s.matches(r'^[^:]*/0*(3[3-9]|[4-9]\d|1\d\d)|/0*(129|1[3-9]\d|[2-9]\d\d|1\d{3})')
                                || s in oldSelf)
                              message: a range ends in at most /32, or /128 for IPv6, as in 203.0.113.0/24
                            - rule: oldSelf.hasValue() || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)'))
                              optionalOldSelf: true
                              message: each number in an IPv4 address is at most 255
                            - rule: self == oldSelf || self.all(s, !s.matches(r'^[\s\d.]*(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})[\d.]*(/|\s*$)')
                                || s in oldSelf)
                              message: each number in an IPv4 address is at most 255
                        type: object
                        description: How people log in, and the rules for grants.
                    type: object
                    description: A Bastion's spec, without clusterName.
                    x-kubernetes-validations:
                    - rule: '(has(self.azureBastion) ? 1 : 0) + (has(self.azureMachine) ? 1 : 0) + (has(self.controlPlaneNode)
                        ? 1 : 0) == 1'
                      message: set exactly one of azureBastion, azureMachine, controlPlaneNode
                    - rule: 'oldSelf.hasValue() || (has(self.azureMachine) && has(self.azureMachine.allowedCIDRs)
                        ? size(self.azureMachine.allowedCIDRs) : 0) + (has(self.azureMachine) && has(self.azureMachine.securityGroup)
                        && has(self.azureMachine.securityGroup.ingressRules) ? self.azureMachine.securityGroup.ingressRules.map(r,
                        has(r.sources) ? size(r.sources) : 1).sum() : 0) + (has(self.controlPlaneNode)
                        && has(self.controlPlaneNode.allowedCIDRs) ? size(self.controlPlaneNode.allowedCIDRs)
                        : 0) + (has(self.controlPlaneNode) && has(self.controlPlaneNode.securityGroup)
                        && has(self.controlPlaneNode.securityGroup.ingressRules) ? self.controlPlaneNode.securityGroup.ingressRules.map(r,
                        has(r.sources) ? size(r.sources) : 1).sum() : 0) <= 3500'
                      optionalOldSelf: true
                      message: 'bastion size limit: at most 3,500 sources in allowedCIDRs and ingressRules
                        together, or no more than is stored; merge them into wider ranges, or remove some'
                    - rule: '(has(self.azureMachine) && has(self.azureMachine.allowedCIDRs) ? size(self.azureMachine.allowedCIDRs)
                        : 0) + (has(self.azureMachine) && has(self.azureMachine.securityGroup) && has(self.azureMachine.securityGroup.ingressRules)
                        ? self.azureMachine.securityGroup.ingressRules.map(r, has(r.sources) ? size(r.sources)
                        : 1).sum() : 0) + (has(self.controlPlaneNode) && has(self.controlPlaneNode.allowedCIDRs)
                        ? size(self.controlPlaneNode.allowedCIDRs) : 0) + (has(self.controlPlaneNode)
                        && has(self.controlPlaneNode.securityGroup) && has(self.controlPlaneNode.securityGroup.ingressRules)
                        ? self.controlPlaneNode.securityGroup.ingressRules.map(r, has(r.sources) ? size(r.sources)
                        : 1).sum() : 0) <= [3500, (has(oldSelf.azureMachine) && has(oldSelf.azureMachine.allowedCIDRs)
                        ? size(oldSelf.azureMachine.allowedCIDRs) : 0) + (has(oldSelf.azureMachine) &&
                        has(oldSelf.azureMachine.securityGroup) && has(oldSelf.azureMachine.securityGroup.ingressRules)
                        ? oldSelf.azureMachine.securityGroup.ingressRules.map(r, has(r.sources) ? size(r.sources)
                        : 1).sum() : 0) + (has(oldSelf.controlPlaneNode) && has(oldSelf.controlPlaneNode.allowedCIDRs)
                        ? size(oldSelf.controlPlaneNode.allowedCIDRs) : 0) + (has(oldSelf.controlPlaneNode)
                        && has(oldSelf.controlPlaneNode.securityGroup) && has(oldSelf.controlPlaneNode.securityGroup.ingressRules)
                        ? oldSelf.controlPlaneNode.securityGroup.ingressRules.map(r, has(r.sources) ?
                        size(r.sources) : 1).sum() : 0)].max()'
                      message: 'bastion size limit: at most 3,500 sources in allowedCIDRs and ingressRules
                        together, or no more than is stored; merge them into wider ranges, or remove some'
                required:
                - spec
                type: object
                description: What each Bastion gets.
            required:
            - namespaceSelector
            - clusterSelector
            - template
            type: object
            description: What is wanted.
          status:
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status is for.
              matched:
                type: integer
                description: The Azure clusters that the selectors match.
              ready:
                type: integer
                description: Those whose Bastion is this set's, and ready or idle.
              upToDate:
                type: integer
                description: Those whose Bastion has the whole template.
              skipped:
                items:
                  properties:
                    namespace:
                      type: string
                      description: The Cluster's namespace.
                    name:
                      type: string
                      description: The Cluster's name.
                    reason:
                      type: string
                      description: A stable word for scripts.
                    message:
                      type: string
                      description: The cause, and the fix if there is one.
                  required:
                  - namespace
                  - name
                  - reason
                  type: object
                type: array
                description: The first 100 clusters that match and get nothing, and why.
              unready:
                items:
                  properties:
                    namespace:
                      type: string
                      description: The Cluster's namespace.
                    name:
                      type: string
                      description: The Cluster's name.
                    reason:
                      type: string
                      description: A stable word for scripts.
                    message:
                      type: string
                      description: The cause, and the fix if there is one.
                  required:
                  - namespace
                  - name
                  - reason
                  type: object
                type: array
                description: The first 100 clusters whose Bastion isn't ready, and why.
              unmatched:
                items:
                  properties:
                    namespace:
                      type: string
                      description: The Cluster's namespace.
                    name:
                      type: string
                      description: The Cluster's name.
                    reason:
                      type: string
                      description: A stable word for scripts.
                    message:
                      type: string
                      description: The cause, and the fix if there is one.
                  required:
                  - namespace
                  - name
                  - reason
                  type: object
                type: array
                description: The first 100 clusters that keep a Bastion and no longer match.
              conditions:
                items:
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                      description: Whether it holds.
                    reason:
                      type: string
                      description: A stable word for scripts.
                    message:
                      type: string
                      description: The field, the cause and the fix.
                    observedGeneration:
                      type: integer
                      description: The generation that it was judged for.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
                description: Ready and UpToDate.
            type: object
            description: What was observed.
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name becomes a label, so it has at most 63 characters
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: bastiongrants.bastion.cluster.x-k8s.io
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - bastion.cluster.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - bastiongrants
      scope: '*'
  variables:
  - name: me
    expression: request.userInfo.username
  - name: isNew
    expression: oldObject == null
  - name: user
    expression: object.spec.?user.orValue('')
  - name: userBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?user.orValue('''')'
  - name: approvedBy
    expression: object.spec.?approvedBy.orValue('')
  - name: approvedByBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?approvedBy.orValue('''')'
  - name: revokedBy
    expression: object.spec.?revokedBy.orValue('')
  - name: revokedByBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?revokedBy.orValue('''')'
  - name: publicKey
    expression: object.spec.?publicKey.orValue('')
  - name: publicKeyBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?publicKey.orValue('''')'
  - name: reason
    expression: object.spec.?reason.orValue('')
  - name: reasonBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?reason.orValue('''')'
  - name: targets
    expression: object.spec.?targets.orValue([])
  - name: targetsBefore
    expression: 'oldObject == null ? [] : oldObject.spec.?targets.orValue([])'
  - name: cidrs
    expression: object.spec.?cidrs.orValue([])
  - name: cidrsBefore
    expression: 'oldObject == null ? [] : oldObject.spec.?cidrs.orValue([])'
  - name: marks
    expression: '[object.metadata.?annotations[?''bastion.cluster.x-k8s.io/original-uid''].orValue(''''),
      object.metadata.?labels[?''velero.io/restore-name''].orValue('''')]'
  - name: marksBefore
    expression: '[oldObject.metadata.?annotations[?''bastion.cluster.x-k8s.io/original-uid''].orValue(''''),
      oldObject.metadata.?labels[?''velero.io/restore-name''].orValue('''')]'
  - name: isMoving
    expression: object.metadata.?annotations[?'clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
  - name: wasMoving
    expression: oldObject != null && oldObject.metadata.?annotations[?'clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
  - name: isOperator
    expression: authorizer.group('bastion.cluster.x-k8s.io').resource('bastions').namespace(request.namespace).check('create').allowed()
  - name: isRestored
    expression: variables.isNew && variables.marks.exists(mark, mark != '') && variables.isOperator
  - name: asksForMore
    expression: '!variables.isNew && (variables.reason != variables.reasonBefore || !variables.cidrs.all(cidr,
      cidr in variables.cidrsBefore) || (object.spec.expiresAt != oldObject.spec.expiresAt && timestamp(object.spec.expiresAt)
      > timestamp(oldObject.spec.expiresAt)))'
  - name: mayApprove
    expression: authorizer.requestResource.check('approve').allowed()
  validations:
  - expression: '!variables.isNew || variables.user in ['''', variables.me] || variables.isRestored'
    message: spec.user must be your own user name; `kubectl auth whoami` shows it
  - expression: variables.isNew || (variables.user == variables.userBefore && variables.publicKey == variables.publicKeyBefore
      && variables.targets == variables.targetsBefore)
    message: spec.user, spec.publicKey and spec.targets never change; create another grant
  - expression: variables.approvedBy == variables.approvedByBefore || variables.isRestored || (variables.approvedByBefore
      == '' && variables.approvedBy == variables.me && !(variables.user in ['', variables.me]) && variables.mayApprove)
    message: spec.approvedBy is set once, to your own name, on another person's grant; it needs the verb
      approve
  - expression: variables.revokedBy == variables.revokedByBefore || variables.isRestored || (variables.revokedByBefore
      == '' && variables.revokedBy == variables.me)
    message: spec.revokedBy is set once, to your own name
  - expression: '!variables.asksForMore || variables.user == variables.me || (variables.user == '''' &&
      (!variables.mayApprove || authorizer.requestResource.check(''create'').allowed()))'
    message: only the requester may extend a grant, add a source or change the reason; create your own
      grant
  - expression: '!variables.asksForMore || variables.approvedBy == '''''
    message: an approved grant can't be extended, or get another source or reason; create another grant
  - expression: variables.isNew || variables.marks == variables.marksBefore || (variables.isOperator &&
      (variables.isMoving || [0, 1].all(i, variables.marksBefore[i] in ['', variables.marks[i]])))
    message: the annotation bastion.cluster.x-k8s.io/original-uid and the label velero.io/restore-name
      never change
  - expression: variables.isMoving || !variables.wasMoving || variables.user == ''
    message: the annotation clusterctl.cluster.x-k8s.io/delete-for-move stays on a grant with a user;
      create another grant
  - expression: variables.isNew || ((('bastion.cluster.x-k8s.io/cleanup' in object.metadata.?finalizers.orValue([]))
      || !('bastion.cluster.x-k8s.io/cleanup' in oldObject.metadata.?finalizers.orValue([]))) && (!variables.isMoving
      || variables.wasMoving)) || variables.isOperator
    message: only someone who may create Bastions can remove our finalizer or mark a grant as moving
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: bastiongrants.bastion.cluster.x-k8s.io
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: bastiongrants.bastion.cluster.x-k8s.io
  validationActions:
  - Deny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-system-policy-reader
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
  annotations:
    helm.sh/resource-policy: keep
rules:
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  resourceNames:
  - bastiongrants.bastion.cluster.x-k8s.io
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capz-bastion-system-policy-reader
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
  annotations:
    helm.sh/resource-policy: keep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capz-bastion-system-policy-reader
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
{{- end }}
