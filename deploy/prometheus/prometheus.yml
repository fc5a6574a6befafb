global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules and the dashboard rely on this name. List every worker, never a balancer.
  - job_name: trimtab
    authorization:
      credentials_file: /run/secrets/agent_token
    static_configs:
      - targets: ["trimtab:8470"]
        # labels: {env: staging}   # the same as `serve --env`, if you give one
