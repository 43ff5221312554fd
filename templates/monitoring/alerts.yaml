# Example alerts for the Prometheus Operator. Scrape the controller's `metrics` port.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: capz-bastion
spec:
  groups:
    - name: capz-bastion
      rules:
        - alert: BastionControllerDown
          expr: absent(capz_bastion_leader == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No controller is working, so no grant expires. Run `capz-bastion audit -A`.
        - alert: BastionGrantOverdue
          expr: sum(capz_bastion_grants{state="overdue"}) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: A grant has ended, but its rule is still in Azure. See `kubectl get bastiongrants -A -o wide`.
        - alert: ClusterSSHOpen
          expr: sum(capz_bastion_clusters_ssh_open) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: A control plane's port 22 is open to the internet. Run `capz-bastion status -A`.
        - alert: BastionNotReady
          expr: sum by (state) (capz_bastion_bastions{state!~"Ready|Idle|GoingIdle|Suspended"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Bastions are stuck in state {{ $labels.state }}. Run `capz-bastion status -A`.
        - alert: BastionSetStuck
          expr: capz_bastion_sets{state!~"Ready|NoMatch|RollingOut|BastionsNotReady"} == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Set {{ $labels.set }} is in state {{ $labels.state }}. Run `kubectl describe bastionset`.
        - alert: BastionThrottledByAzure
          expr: sum(rate(capz_bastion_azure_throttles_total[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Azure throttles an identity that CAPZ may share. Lower --azure-budget, or raise --sweep.
        - alert: BastionQueueBehind
          expr: sum(capz_bastion_queue_depth{urgency="urgent"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Grants or removals wait for a worker. Split the fleet among more controllers.
