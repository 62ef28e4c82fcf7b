# On a GPU:  docker compose up
# On a CPU:  docker compose up triton-cpu
name: indextts-triton

x-image: &image
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-export: &export
  <<: *image
  command: [export]
  volumes:
    - data:/data
    # Your own model directory, if CHECKPOINT names one.
    - ${CHECKPOINT:-/dev/null}:/checkpoint:ro

x-source: &source
  INDEXTTS_MODEL: ${MODEL:-}
  INDEXTTS_CHECKPOINT: ${CHECKPOINT:+/checkpoint}
  HF_ENDPOINT: ${HF_ENDPOINT:-}
  HF_TOKEN: ${HF_TOKEN:-}

x-serve: &serve
  <<: *image
  command: [serve]
  volumes:
    - data:/data
  ports:
    - 127.0.0.1:${HTTP_PORT:-8000}:8000
    - 127.0.0.1:${GRPC_PORT:-8001}:8001
    - 127.0.0.1:${METRICS_PORT:-8002}:8002
  # The models exchange tensors through shared memory, and Docker's 64 MB is too little.
  shm_size: 4gb
  restart: unless-stopped
  # 25 s for running requests, and then time to stop Triton.
  stop_grace_period: 40s
  healthcheck:
    test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8000/v2/health/ready"]
    interval: 10s
    timeout: 5s
    retries: 3
    # The first start builds TensorRT's plans.
    start_period: 60m

services:
  export:
    <<: *export
    environment:
      <<: *source
      INDEXTTS_ENGINE: ${ENGINE:-tensorrt}
      INDEXTTS_PRECISION: ${PRECISION:-float16}

  triton:
    <<: *serve
    depends_on:
      export:
        condition: service_completed_successfully
    environment:
      INDEXTTS_DEVICE_MEMORY_MB: ${DEVICE_MEMORY_MB:-0}
      INDEXTTS_MPS: ${MPS:-0}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              device_ids: ["${GPU:-0}"]
              capabilities: [gpu]

  export-cpu:
    <<: *export
    profiles: [cpu]
    environment:
      <<: *source
      INDEXTTS_REPOSITORY: repository-cpu
      INDEXTTS_ENGINE: onnxruntime
      INDEXTTS_PRECISION: float32
      INDEXTTS_DEVICE: cpu

  triton-cpu:
    <<: *serve
    profiles: [cpu]
    depends_on:
      export-cpu:
        condition: service_completed_successfully
    environment:
      INDEXTTS_REPOSITORY: repository-cpu

volumes:
  data:
    # A fixed name, so that the servers of several GPUs share one download and one export.
    name: indextts-triton-data
