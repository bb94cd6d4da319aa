# The API, workers, Redis and PostgreSQL on one machine. docs/how-to/deploy.md has the steps.
name: tilelabel

x-tilelabel: &tilelabel
  build: .
  init: true
  restart: unless-stopped
  env_file:
    - path: .env  # any other TILELABEL_* and AWS_* settings
      required: false
  environment:
    TILELABEL_DATA_DIR: /data
    TILELABEL_DATABASE_URL: postgresql://tilelabel:${POSTGRES_PASSWORD:?put it in .env}@postgres:5432/tilelabel
    TILELABEL_REDIS_URL: redis://redis:6379/0
    TILELABEL_LOG_FORMAT: json
  volumes:
    - files:/data
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

x-worker: &worker
  <<: *tilelabel
  command: [worker]
  stop_grace_period: 10m  # a worker finishes its job first
  healthcheck:
    test: [CMD, tilelabel, ready]
    interval: 60s
    timeout: 30s

services:
  api:
    <<: *tilelabel
    command: [serve, --host, 0.0.0.0, --port, "8000", --no-worker]
    ports:
      - 127.0.0.1:8000:8000  # for a reverse proxy with TLS
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8000/readyz"]
      interval: 10s
      start_period: 30s

  worker: *worker

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args:
        RUNTIME: gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tilelabel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, tilelabel]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --port, "6379", --save, ""]  # it only wakes workers, so it keeps nothing
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 5s

volumes:
  database:
  files:
