# The service on one GPU, with a durable Redis. docs/deployment.md has the commands.
services:
  memiml:
    build:
      context: .
      args:
        FLAVOUR: cuda
    image: memiml:cuda
    pull_policy: build
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    ports:
      - "${MEMIML_PUBLISH:-127.0.0.1:8000}:8000"
    environment:
      MEMIML_API_KEYS: ${MEMIML_API_KEYS:?set it to tenant:secret}
      MEMIML_REDIS_URL: redis://:${REDIS_PASSWORD:?set it to letters and digits}@redis:6379/0
    volumes:
      - models:/models
    depends_on:
      redis:
        condition: service_healthy
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --save
      - ""
      - --requirepass
      - ${REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - tasks:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

volumes:
  models:
  tasks:
