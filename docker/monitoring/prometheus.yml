global:
  scrape_interval: 5s

scrape_configs:
  - job_name: indextts-triton
    # Only one of the two runs, so the other is shown as down.
    static_configs:
      - targets: ["triton:8002", "triton-cpu:8002"]
