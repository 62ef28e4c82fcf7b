# So that `docker compose up` works here as well as in docker/.
name: indextts-triton
include:
  - docker/compose.yaml
