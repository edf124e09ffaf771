# The Prometheus of compose.yaml. The dashboards and the rules go by these jobs' names.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - /etc/prometheus/rules/*.rules.yml

scrape_configs:
  - job_name: holdtime
    static_configs:
      # The sidecar shares the proxy's address.
      - targets: ["proxysql:9733"]
  - job_name: holdtime-engine
    static_configs:
      - targets: ["engine:9734"]
