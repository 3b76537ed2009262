apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: pgtally
spec:
  selector:
    matchLabels:
      pgtally: sidecar
  podMetricsEndpoints:
    - port: pgtally-http
      interval: 15s
      relabelings:
        # The alert rules find the proxies by this job name.
        - action: replace
          targetLabel: job
          replacement: pgtally
