# A three-node Redis Cluster in place of the one Redis: docker compose -f docker-compose.yml -f docker-compose.cluster.yml up
# Nodes remember each other by address, so theirs are fixed.
x-node: &node
  extends:
    file: docker-compose.yml
    service: redis
  entrypoint:
    - sh
    - -c
    - sh /guard-redis-disk "$$REDIS_MAXMEMORY" & exec docker-entrypoint.sh "$$@" --cluster-enabled yes
    - sh

services:
  memiml:
    environment:
      MEMIML_REDIS_URL: redis://:${REDIS_PASSWORD}@redis-1:6379/0
    networks: [default, cluster]
    depends_on: !override
      join:
        condition: service_completed_successfully

  redis:
    profiles: [single]

  redis-1:
    <<: *node
    volumes: [tasks-1:/data]
    networks: { cluster: { ipv4_address: 172.29.77.201 } }

  redis-2:
    <<: *node
    volumes: [tasks-2:/data]
    networks: { cluster: { ipv4_address: 172.29.77.202 } }

  redis-3:
    <<: *node
    volumes: [tasks-3:/data]
    networks: { cluster: { ipv4_address: 172.29.77.203 } }

  join:
    image: redis:7.4-alpine
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    networks: [cluster]
    depends_on:
      redis-1: { condition: service_healthy }
      redis-2: { condition: service_healthy }
      redis-3: { condition: service_healthy }
    command:
      - sh
      - -ec
      - |
        redis-cli -h redis-1 cluster info | grep -q cluster_slots_assigned:16384 ||
          redis-cli --cluster create 172.29.77.201:6379 172.29.77.202:6379 172.29.77.203:6379 --cluster-yes
        until redis-cli -h redis-1 cluster info | grep -q cluster_state:ok; do sleep 1; done

networks:
  cluster:
    internal: true
    ipam:
      config: [{ subnet: 172.29.77.0/24 }]

volumes:
  tasks-1:
  tasks-2:
  tasks-3:
