apiVersion: 1

providers:
  - name: pgtally
    type: file
    options:
      path: /etc/grafana/dashboards
