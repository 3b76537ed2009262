global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - /etc/prometheus/rules.yml

scrape_configs:
  - job_name: pgtally
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: [pgtally:6434]
