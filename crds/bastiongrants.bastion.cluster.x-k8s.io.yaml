# Generated from capz_bastion/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bastiongrants.bastion.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ''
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
