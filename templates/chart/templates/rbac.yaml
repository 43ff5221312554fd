{{- /* Generated from capz_bastion/install by `make generate`. Do not edit. */}}
{{- if not .Values.watchNamespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print .Release.Namespace "-manager" | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
  name: {{ print .Release.Namespace "-manager" | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ print .Release.Namespace "-manager" | toJson }}
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | toJson }}
    name: capz-bastion
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-leader-election
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capz-bastion-leader-election
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | toJson }}
    name: capz-bastion
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-on-call
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-approver
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-auditor
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- end }}
{{- if eq .Values.watchNamespace .Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capz-bastion
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | toJson }}
    name: capz-bastion
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-leader-election
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capz-bastion-leader-election
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | toJson }}
    name: capz-bastion
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-on-call
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-approver
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-auditor
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- end }}
{{- if and .Values.watchNamespace (not (eq .Values.watchNamespace .Release.Namespace)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion
  namespace: {{ .Values.watchNamespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ print "capz-bastion-" .Release.Namespace | toJson }}
  namespace: {{ .Values.watchNamespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capz-bastion
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | toJson }}
    name: capz-bastion
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-leader-election
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capz-bastion-leader-election
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | toJson }}
    name: capz-bastion
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-on-call
  namespace: {{ .Values.watchNamespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-approver
  namespace: {{ .Values.watchNamespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- if .Values.rolesForPeople }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capz-bastion-auditor
  namespace: {{ .Values.watchNamespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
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
{{- end }}
{{- end }}
