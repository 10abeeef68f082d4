global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: airmend # the rules know the service by this name
    static_configs:
      - targets: ["airmend:8000"]
