apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: trimtab
  labels: {app.kubernetes.io/name: trimtab}
spec:
  jobLabel: app.kubernetes.io/name # makes job="trimtab", which the rules rely on
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: trimtab, key: TRIMTAB_AGENT_TOKEN}
