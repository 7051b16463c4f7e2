global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  # Each replica by name, as a scrape through the proxy would mix their counters.
  - job_name: draftgate
    static_configs:
      - targets: ["gateway-1:8401", "gateway-2:8401"]
