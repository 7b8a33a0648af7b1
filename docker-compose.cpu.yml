# For a machine with no GPU: docker compose -f docker-compose.yml -f docker-compose.cpu.yml up
services:
  memiml:
    build:
      args:
        FLAVOUR: cpu
    image: memiml:cpu-${MEMIML_IMAGE:-online}
    environment:
      MEMIML_DIALOGUE_MODEL: ${MEMIML_DIALOGUE_MODEL:-dialogue}
    deploy:
      # Each replica uses every core, so on one machine a second adds availability and no speed.
      replicas: ${MEMIML_REPLICAS:-1}
      resources: !reset null
