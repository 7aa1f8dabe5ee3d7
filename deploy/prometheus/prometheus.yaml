global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files: [rules.yaml]

scrape_configs:
  - job_name: tracegrade
    # When `serve` has tokens, put the read token in a file and add:
    # authorization: {credentials_file: read-token}
    static_configs:
      - targets: ["localhost:4318"]
