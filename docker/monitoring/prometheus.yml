global:
  scrape_interval: 5s

scrape_configs:
  - job_name: indextts-triton
    # Only one of the two runs, so the other is shown as down.
    static_configs:
      - targets: ["triton:8002", "triton-cpu:8002"]

  - job_name: indextts-gateway
    # The usage of all keys is shown only to an admin key.
    authorization:
      credentials_file: /etc/prometheus/gateway-key
    static_configs:
      - targets: ["triton:8080", "triton-cpu:8080"]
