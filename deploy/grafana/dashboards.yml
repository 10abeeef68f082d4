apiVersion: 1
providers:
  - name: airmend
    type: file
    options: {path: /etc/grafana/dashboards}
