apiVersion: 1

providers:
  - name: holdtime
    folder: holdtime
    type: file
    options:
      path: /var/lib/grafana/dashboards
