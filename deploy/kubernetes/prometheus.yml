# A scrape job that finds every sidecar by the name of its port.
scrape_configs:
  - job_name: holdtime
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: holdtime
        action: keep
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
