# A whole farm on one machine. No port is published, and nothing starts without its secrets:
#   printf 'POSTGRES_PASSWORD=%s\nRAY_AUTH_TOKEN=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 32) >.env
#   docker compose up --detach --build       # add `--profile gpu` before `up` for the GPU worker
name: logit-farm

x-environment: &environment
  RAY_ADDRESS: head:6379
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?put a secret in .env}
  HF_TOKEN: ${HF_TOKEN:-}

x-farm: &farm
  build: {context: ../.., dockerfile: infra/docker/Dockerfile}
  environment: *environment
  init: true
  restart: unless-stopped
  shm_size: 2gb

x-worker: &worker
  <<: *farm
  command: [ray-node, worker]
  volumes: ["cache:/home/farm/.cache", "../../jobs:/jobs:ro"]
  depends_on:
    head: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: farm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a secret in .env}
    volumes: ["archive:/var/lib/postgresql/data"]
    restart: unless-stopped
    shm_size: 1gb
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=farm]
      interval: 5s
      retries: 20

  head:
    <<: *farm
    hostname: head
    command: [ray-node, head, --num-cpus=0]
    volumes: ["ray:/tmp/ray"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/head/6379"]
      interval: 5s
      retries: 20

  # A node is known by its host name, which must therefore outlast the container.
  cpu-worker:
    <<: *worker
    hostname: cpu-worker

  gpu-worker:
    <<: *worker
    hostname: gpu-worker
    build: {context: ../.., dockerfile: infra/docker/Dockerfile, target: gpu}
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  # A Ray driver needs a node beside it, so the scheduler shares the head's network, processes and sockets.
  scheduler:
    <<: *farm
    command: [farm, scheduler, /jobs/nightly.yaml]
    network_mode: service:head
    pid: service:head
    environment:
      <<: *environment
      FARM_DB: postgresql://farm:${POSTGRES_PASSWORD:?put a secret in .env}@postgres/farm
      FARM_WEBHOOK: ${FARM_WEBHOOK:-}
    volumes: ["ray:/tmp/ray", "cache:/home/farm/.cache", "../../jobs:/jobs:ro"]
    stop_grace_period: 3m
    depends_on:
      postgres: {condition: service_healthy}
      head: {condition: service_healthy, restart: true}
      cpu-worker: {condition: service_started}

volumes:
  archive:
  cache:
  ray:
