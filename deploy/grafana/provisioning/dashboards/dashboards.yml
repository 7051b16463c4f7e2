apiVersion: 1
providers:
  - name: draftgate
    type: file
    options:
      path: /etc/grafana/dashboards
