# Replicas on one GPU behind nginx, with a durable Redis. docs/deployment.md has the commands.
x-service: &service
  restart: unless-stopped
  logging:
    driver: local # It rotates its files.

services:
  nginx:
    <<: *service
    image: nginx:1.28-alpine
    ports:
      - "${MEMIML_PUBLISH:-127.0.0.1:8000}:8000"
    volumes:
      - ./docker/nginx.conf:/etc/nginx/nginx.conf:ro
      - ./docker/listen.conf:/etc/nginx/listen.conf:ro
      - ./docker/replicas.conf:/etc/nginx/replicas.conf:ro
    ulimits:
      nofile: 16384
    stop_grace_period: 1m
    depends_on:
      memiml:
        condition: service_healthy

  memiml:
    <<: *service
    build:
      context: .
      target: ${MEMIML_IMAGE:-online}
      args:
        FLAVOUR: cuda
    image: memiml:cuda-${MEMIML_IMAGE:-online}
    pull_policy: never # It is built if it is missing, or with --build.
    init: true
    ulimits:
      nofile: 16384
    stop_grace_period: 1m
    environment:
      MEMIML_API_KEYS: ${MEMIML_API_KEYS:?set it to tenant:secret}
      MEMIML_PREDICT_KEYS: ${MEMIML_PREDICT_KEYS:-}
      MEMIML_DIALOGUE_MODEL: ${MEMIML_DIALOGUE_MODEL:-dialogue-large}
      MEMIML_LOG_REQUESTS: "true"
      MEMIML_REDIS_URL: redis://:${REDIS_PASSWORD:?set it to letters and digits}@redis:6379/0
    volumes:
      - models:/models
    depends_on:
      redis:
        condition: service_healthy
    deploy:
      replicas: ${MEMIML_REPLICAS:-2}
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  redis:
    <<: *service
    image: redis:7.4-alpine
    entrypoint: [sh, -c, 'sh /guard-redis-disk "$$REDIS_MAXMEMORY" & exec docker-entrypoint.sh "$$@"', sh]
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      # A full Redis refuses writes and still answers. One that outgrew the machine's memory would stop.
      - --maxmemory
      - ${REDIS_MAXMEMORY:-4gb}
      - --maxmemory-policy
      - noeviction
      - --save
      - ""
      - --slowlog-max-len # The slow log quotes users' text.
      - "0"
      - --requirepass
      - ${REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
      REDIS_MAXMEMORY: ${REDIS_MAXMEMORY:-4gb}
    volumes:
      - tasks:/data
      - ./docker/guard-redis-disk:/guard-redis-disk:ro
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

volumes:
  models:
  tasks:
