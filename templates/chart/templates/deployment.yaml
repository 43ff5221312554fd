{{- /* Generated from capz_bastion/install by `make generate`. Do not edit. */}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: capz-bastion
  namespace: {{ .Release.Namespace | toJson }}
  labels:
    app.kubernetes.io/name: capz-bastion
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
    app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
    helm.sh/chart: capz-bastion-0.1.0
spec:
  replicas: {{ .Values.replicas | toJson }}
  selector:
    matchLabels:
      app.kubernetes.io/name: capz-bastion
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "capz-bastion") .Values.podLabels | toJson }}
      {{- if .Values.podAnnotations }}
      annotations: {{ .Values.podAnnotations | toJson }}
      {{- end }}
    spec:
      serviceAccountName: capz-bastion
      {{- if .Values.nodeSelector }}
      nodeSelector: {{ .Values.nodeSelector | toJson }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      {{- if .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ .Values.topologySpreadConstraints | toJson }}
      {{- end }}
      containers:
        - name: manager
          image: {{ .Values.image | toJson }}
          command:
          - capz-bastion
          - run
          args:
            - --leader-elect
            - --health-address=:9440
            - --metrics-address=:8080
            {{- if .Values.watchNamespace }}
            - {{ print "--namespace=" .Values.watchNamespace | toJson }}
            {{- end }}
            {{- if .Values.watchFilter }}
            - {{ print "--watch-filter=" .Values.watchFilter | toJson }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | toJson }}
            {{- end }}
          ports:
          - name: health
            containerPort: 9440
          - name: metrics
            containerPort: 8080
          startupProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            periodSeconds: 20
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            timeoutSeconds: 5
            periodSeconds: 10
          resources: {{ .Values.resources | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
              - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: azure-token
              mountPath: /var/run/secrets/azure/tokens
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- if .Values.ca.configMap }}
            - name: ca
              mountPath: /etc/capz-bastion/ca
              readOnly: true
            {{- end }}
          {{- if .Values.imagePullPolicy }}
          imagePullPolicy: {{ .Values.imagePullPolicy | toJson }}
          {{- end }}
          {{- if or .Values.proxy.url .Values.proxy.secret .Values.proxy.noProxy .Values.ca.configMap }}
          env:
            {{- if .Values.proxy.url }}
            - name: HTTPS_PROXY
              value: {{ .Values.proxy.url | toJson }}
            {{- end }}
            {{- if .Values.proxy.secret }}
            - name: HTTPS_PROXY
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.proxy.secret | toJson }}
                  key: url
            {{- end }}
            {{- if .Values.proxy.noProxy }}
            - name: NO_PROXY
              value: {{ join "," .Values.proxy.noProxy | toJson }}
            {{- end }}
            {{- if .Values.ca.configMap }}
            - name: SSL_CERT_FILE
              value: /etc/capz-bastion/ca/ca.crt
            {{- end }}
          {{- end }}
      volumes:
        - name: azure-token
          projected:
            sources:
            - serviceAccountToken:
                audience: api://AzureADTokenExchange
                expirationSeconds: 3600
                path: azure-identity-token
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
        {{- if .Values.ca.configMap }}
        - name: ca
          configMap:
            name: {{ .Values.ca.configMap | toJson }}
            items:
              - key: {{ .Values.ca.key | toJson }}
                path: ca.crt
        {{- end }}
      {{- if .Values.tolerations }}
      tolerations: {{ .Values.tolerations | toJson }}
      {{- end }}
      {{- if .Values.affinity }}
      affinity: {{ .Values.affinity | toJson }}
      {{- end }}
      {{- if .Values.priorityClassName }}
      priorityClassName: {{ .Values.priorityClassName | toJson }}
      {{- end }}
      {{- if .Values.imagePullSecrets }}
      imagePullSecrets: {{ .Values.imagePullSecrets | toJson }}
      {{- end }}
