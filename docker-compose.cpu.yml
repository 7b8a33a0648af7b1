# For a machine with no GPU: docker compose -f docker-compose.yml -f docker-compose.cpu.yml up
services:
  memiml:
    build:
      args:
        FLAVOUR: cpu
    image: memiml:cpu
    deploy: !reset null
