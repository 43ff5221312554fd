{{- /* Generated from capz_bastion/install by `make generate`. Do not edit. */}}
{{- if .Values.alerts.enabled }}
{{- if not (or .Values.watchNamespace .Values.watchFilter) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels: {{ merge (dict "app.kubernetes.io/name" "capz-bastion" "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/managed-by" .Release.Service "helm.sh/chart" "capz-bastion-0.1.0") .Values.alerts.labels | toJson }}
spec:
  groups:
  - name: capz-bastion
    rules:
    - alert: BastionControllerDown
      expr: absent(capz_bastion_leader == 1)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No controller is working, so no grant expires. Run `capz-bastion audit -A`.
    - alert: BastionGrantOverdue
      expr: sum(capz_bastion_grants{state="overdue"}) > 0
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: A grant has ended, but its rule is still in Azure. See `kubectl get bastiongrants -A
          -o wide`.
    - alert: ClusterSSHOpen
      expr: sum(capz_bastion_clusters_ssh_open) > 0
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: A control plane's port 22 is open to the internet. Run `capz-bastion status -A`.
    - alert: BastionNotReady
      expr: sum by (state) (capz_bastion_bastions{state!~"Ready|Idle|GoingIdle|Suspended"}) > 0
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: Bastions are stuck in state {{ "{{" }} $labels.state }}. Run `capz-bastion status -A`.
    - alert: BastionSetStuck
      expr: capz_bastion_sets{state!~"Ready|NoMatch|RollingOut|BastionsNotReady"} == 1
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Set {{ "{{" }} $labels.set }} is in state {{ "{{" }} $labels.state }}. Run `kubectl describe bastionset`.
    - alert: BastionThrottledByAzure
      expr: sum(rate(capz_bastion_azure_throttles_total[10m])) > 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Azure throttles an identity that CAPZ may share. Lower --azure-budget, or raise --sweep.
    - alert: BastionQueueBehind
      expr: sum(capz_bastion_queue_depth{urgency="urgent"}) > 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Grants or removals wait for a worker. Split the fleet among more controllers.
{{- end }}
{{- if or .Values.watchNamespace .Values.watchFilter }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels: {{ merge (dict "app.kubernetes.io/name" "capz-bastion" "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/managed-by" .Release.Service "helm.sh/chart" "capz-bastion-0.1.0") .Values.alerts.labels | toJson }}
spec:
  groups:
    - name: capz-bastion
      rules:
        - alert: BastionControllerDown
          expr: {{ print "absent(capz_bastion_leader{namespace=\"" .Release.Namespace "\"} == 1)" | toJson }}
          for: 5m
          labels:
            severity: critical
            namespace: {{ .Release.Namespace | toJson }}
          annotations:
            summary: No controller is working, so no grant expires. Run `capz-bastion audit -A`.
        - alert: BastionGrantOverdue
          expr: {{ print "sum(capz_bastion_grants{namespace=\"" .Release.Namespace "\",state=\"overdue\"}) > 0" | toJson }}
          for: 2m
          labels:
            severity: critical
            namespace: {{ .Release.Namespace | toJson }}
          annotations:
            summary: A grant has ended, but its rule is still in Azure. See `kubectl get bastiongrants -A -o wide`.
        - alert: ClusterSSHOpen
          expr: {{ print "sum(capz_bastion_clusters_ssh_open{namespace=\"" .Release.Namespace "\"}) > 0" | toJson }}
          for: 30m
          labels:
            severity: warning
            namespace: {{ .Release.Namespace | toJson }}
          annotations:
            summary: A control plane's port 22 is open to the internet. Run `capz-bastion status -A`.
        - alert: BastionNotReady
          expr: {{ print "sum by (state) (capz_bastion_bastions{namespace=\"" .Release.Namespace "\",state!~\"Ready|Idle|GoingIdle|Suspended\"}) > 0" | toJson }}
          for: 30m
          labels:
            severity: warning
            namespace: {{ .Release.Namespace | toJson }}
          annotations:
            summary: Bastions are stuck in state {{ "{{" }} $labels.state }}. Run `capz-bastion status -A`.
        - alert: BastionSetStuck
          expr: {{ print "capz_bastion_sets{namespace=\"" .Release.Namespace "\",state!~\"Ready|NoMatch|RollingOut|BastionsNotReady\"} == 1" | toJson }}
          for: 15m
          labels:
            severity: warning
            namespace: {{ .Release.Namespace | toJson }}
          annotations:
            summary: Set {{ "{{" }} $labels.set }} is in state {{ "{{" }} $labels.state }}. Run `kubectl describe bastionset`.
        - alert: BastionThrottledByAzure
          expr: {{ print "sum(rate(capz_bastion_azure_throttles_total{namespace=\"" .Release.Namespace "\"}[10m])) > 0" | toJson }}
          for: 15m
          labels:
            severity: warning
            namespace: {{ .Release.Namespace | toJson }}
          annotations:
            summary: Azure throttles an identity that CAPZ may share. Lower --azure-budget, or raise --sweep.
        - alert: BastionQueueBehind
          expr: {{ print "sum(capz_bastion_queue_depth{namespace=\"" .Release.Namespace "\",urgency=\"urgent\"}) > 0" | toJson }}
          for: 10m
          labels:
            severity: warning
            namespace: {{ .Release.Namespace | toJson }}
          annotations:
            summary: Grants or removals wait for a worker. Split the fleet among more controllers.
{{- end }}
{{- end }}
