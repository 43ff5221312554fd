{{- /* Generated from capz_bastion/install by `make generate`. Do not edit. */}}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels: {{ merge (dict "app.kubernetes.io/name" "capz-bastion" "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/managed-by" .Release.Service "helm.sh/chart" "capz-bastion-0.1.0") .Values.podMonitor.labels | toJson }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: capz-bastion
  podMetricsEndpoints:
    - port: metrics
      {{- if .Values.podMonitor.interval }}
      interval: {{ .Values.podMonitor.interval | toJson }}
      {{- end }}
{{- end }}
