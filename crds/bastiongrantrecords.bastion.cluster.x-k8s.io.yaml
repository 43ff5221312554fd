# Generated from capz_bastion/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bastiongrantrecords.bastion.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ''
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
