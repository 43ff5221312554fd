# Generated from capz_bastion/install by `make generate`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capz-bastion
  namespace: capz-bastion-system
  labels:
    app.kubernetes.io/name: capz-bastion
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-system-manager
  labels:
    app.kubernetes.io/name: capz-bastion
rules:
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastions
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
  - patch
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastiongrants
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastions/status
  - bastiongrants/status
  verbs:
  - update
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastiongrantrecords
  verbs:
  - get
  - list
  - create
  - update
  - delete
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastionsets
  verbs:
  - list
  - patch
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastionsets/status
  verbs:
  - update
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinedeployments
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machines
  verbs:
  - get
  - list
  - watch
  - delete
- apiGroups:
  - controlplane.cluster.x-k8s.io
  resources:
  - kubeadmcontrolplanes
  - ck8scontrolplanes
  - k0scontrolplanes
  - kthreescontrolplanes
  - microk8scontrolplanes
  - rke2controlplanes
  - taloscontrolplanes
  verbs:
  - get
- apiGroups:
  - bootstrap.cluster.x-k8s.io
  resources:
  - kubeadmconfigtemplates
  verbs:
  - get
- apiGroups:
  - infrastructure.cluster.x-k8s.io
  resources:
  - azureclusters
  - azuremachines
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - infrastructure.cluster.x-k8s.io
  resources:
  - azureclusteridentities
  - azureclustertemplates
  verbs:
  - get
- apiGroups:
  - infrastructure.cluster.x-k8s.io
  resources:
  - azuremachinetemplates
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - list
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  resourceNames:
  - azureclusters.infrastructure.cluster.x-k8s.io
  - azureclustertemplates.infrastructure.cluster.x-k8s.io
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capz-bastion-system-manager
  labels:
    app.kubernetes.io/name: capz-bastion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capz-bastion-system-manager
subjects:
- kind: ServiceAccount
  namespace: capz-bastion-system
  name: capz-bastion
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-leader-election
  namespace: capz-bastion-system
  labels:
    app.kubernetes.io/name: capz-bastion
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capz-bastion-leader-election
  namespace: capz-bastion-system
  labels:
    app.kubernetes.io/name: capz-bastion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capz-bastion-leader-election
subjects:
- kind: ServiceAccount
  namespace: capz-bastion-system
  name: capz-bastion
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-on-call
  labels:
    app.kubernetes.io/name: capz-bastion
rules:
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastions
  - bastiongrantrecords
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastiongrants
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  - machines
  - machinepools
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - infrastructure.cluster.x-k8s.io
  resources:
  - azureclusters
  - azuremachines
  - azuremachinepools
  - azuremachinepoolmachines
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-approver
  labels:
    app.kubernetes.io/name: capz-bastion
rules:
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastions
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastiongrants
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
  - approve
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-auditor
  labels:
    app.kubernetes.io/name: capz-bastion
rules:
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastions
  - bastiongrants
  - bastiongrantrecords
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - bastion.cluster.x-k8s.io
  resources:
  - bastionsets
  verbs:
  - get
  - list
  - watch
