global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files:
  - alerts.yaml
scrape_configs:
  - job_name: textshield
    dns_sd_configs: # Compose gives the name one address for each replica
      - names: [worker]
        type: A
        port: 8080
        refresh_interval: 10s
