# On a GPU:  docker compose up
# On a CPU:  docker compose up triton-cpu
# With a Grafana dashboard:  docker compose --profile monitoring up
name: indextts-triton

x-image: &image
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - data:/data
    # Your own model directory, if CHECKPOINT names one. The server needs it to go on to another engine.
    - ${CHECKPOINT:-/dev/null}:/checkpoint:ro
    # The folder of a fine-tune. GPT, TOKENIZER and ADAPTER name files in it, or on the hub.
    - ${FINE_TUNE:-/dev/null}:/fine-tune:ro

x-gpu: &gpu
  resources:
    reservations:
      devices:
        - driver: nvidia
          device_ids: ["${GPU:-0}"]
          capabilities: [gpu]

x-export: &export
  <<: *image
  command: [export]

x-source: &source
  INDEXTTS_MODEL: ${MODEL:-}
  INDEXTTS_CHECKPOINT: ${CHECKPOINT:+/checkpoint}
  INDEXTTS_FINE_TUNE: ${FINE_TUNE:+/fine-tune}
  INDEXTTS_GPT: ${GPT:-}
  INDEXTTS_TOKENIZER: ${TOKENIZER:-}
  INDEXTTS_ADAPTER: ${ADAPTER:-}
  INDEXTTS_ADAPTER_STRENGTH: ${ADAPTER_STRENGTH:-}
  INDEXTTS_ADAPTER_ALPHA: ${ADAPTER_ALPHA:-}
  INDEXTTS_LANGUAGES: ${LANGUAGES:-}
  INDEXTTS_LETTER_CASE: ${LETTER_CASE:-}
  INDEXTTS_EMOTION_TEXT: ${EMOTION_TEXT:-0}
  INDEXTTS_ALIGNER: ${ALIGNER:-0}
  INDEXTTS_REVISION: ${REVISION:-}
  HF_ENDPOINT: ${HF_ENDPOINT:-}
  HF_TOKEN: ${HF_TOKEN:-}

x-serving: &serving
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
  INDEXTTS_API_KEY: ${API_KEY:-}
  INDEXTTS_KEYS: ${KEYS:-}
  INDEXTTS_PROVIDER: ${PROVIDER:-}
  INDEXTTS_LABEL: ${LABEL:-}
  INDEXTTS_ALLOW_HOSTS: ${ALLOW_HOSTS:-}
  INDEXTTS_ALLOW_ORIGINS: ${ALLOW_ORIGINS:-}
  INDEXTTS_DEFAULTS: ${DEFAULTS:-}

x-serve: &serve
  <<: *image
  command: [serve, --gateway]
  ports:
    - 127.0.0.1:${HTTP_PORT:-8000}:8000
    - 127.0.0.1:${GRPC_PORT:-8001}:8001
    - 127.0.0.1:${METRICS_PORT:-8002}:8002
    - 127.0.0.1:${GATEWAY_PORT:-8080}:8080
  # The models exchange tensors through shared memory, and Docker's 64 MB is too little.
  shm_size: 4gb
  restart: unless-stopped
  # Up to 600 s for running requests, and then time to stop Triton and the gateway.
  stop_grace_period: 615s
  healthcheck:
    # A server that is only busy is healthy. The gateway, which runs if the repository holds IndexTTS, must answer.
    test: >-
      curl --silent --noproxy '*' http://127.0.0.1:8003/ready | grep -xE 'ready|overloaded' &&
      { [ ! -f "$$INDEXTTS_DATA/$${INDEXTTS_REPOSITORY:-repository}/manifest.json" ] ||
      curl --silent --noproxy '*' http://127.0.0.1:8080/health; }
    interval: 10s
    timeout: 10s
    retries: 3
    # A first start may have to build or compile the graphs.
    start_period: 60m

services:
  export:
    <<: *export
    environment:
      <<: *source
      INDEXTTS_ENGINE: ${ENGINE:-auto}
      INDEXTTS_PRECISION: ${PRECISION:-float16}
      INDEXTTS_PRESET: ${PRESET:-exact}
      INDEXTTS_DEVICE_MEMORY_MB: ${DEVICE_MEMORY_MB:-0}
    # It checks each engine on the card, until one works.
    deploy: *gpu

  triton:
    <<: *serve
    depends_on:
      export:
        condition: service_completed_successfully
    environment:
      <<: *serving
      INDEXTTS_DEVICE_MEMORY_MB: ${DEVICE_MEMORY_MB:-0}
      INDEXTTS_MPS: ${MPS:-auto}
    deploy: *gpu

  export-cpu:
    <<: *export
    profiles: [cpu]
    environment:
      <<: *source
      INDEXTTS_REPOSITORY: repository-cpu
      INDEXTTS_PRECISION: float32
      INDEXTTS_DEVICE: cpu
      INDEXTTS_PRESET: ${PRESET:-exact}

  triton-cpu:
    <<: *serve
    profiles: [cpu]
    depends_on:
      export-cpu:
        condition: service_completed_successfully
    environment:
      <<: *serving
      INDEXTTS_REPOSITORY: repository-cpu
      INDEXTTS_MPS: 0

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
    configs:
      - source: gateway-key
        target: /etc/prometheus/gateway-key

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    depends_on: [prometheus]
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    environment:
      # Anyone who reaches the port may look, and there is no account that could change anything.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/dashboard.json
    volumes:
      - ./monitoring/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./monitoring/dashboards.yml:/etc/grafana/provisioning/dashboards/indextts.yml:ro
      - ./monitoring/dashboard.json:/dashboards/dashboard.json:ro

configs:
  gateway-key:
    content: ${METRICS_KEY:-${API_KEY:-none}}

volumes:
  data:
    # A fixed name, so that the servers of several GPUs share the download, the export and the voices.
    name: indextts-triton-data
