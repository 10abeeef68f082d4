# A whole installation on one machine: docker compose -f deploy/compose.yaml up --build
# Nothing asks for a password, so every port is published on loopback only.
name: airmend

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false" # airmend makes its topics, with the settings they need
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s
      start_period: 60s

  airmend:
    image: airmend:0.2.0
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}
    ports: ["127.0.0.1:8000:8000"]
    environment:
      AIRMEND_BROKER: kafka:19092
      AIRMEND_ALERTMANAGER: http://alertmanager:9093
    read_only: true
    tmpfs: [/tmp]
    volumes: ["compiled:/var/cache/airmend"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s

  # It has no password, and its port is not published: docker compose exec postgres psql -U airmend
  postgres:
    image: postgres:17.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: airmend
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=airmend]
      interval: 10s

  sink:
    image: airmend:0.2.0
    pull_policy: never # it is the one that the worker builds
    command: [sink, postgres]
    restart: unless-stopped
    depends_on:
      airmend: {condition: service_started}
      postgres: {condition: service_healthy}
    environment:
      AIRMEND_BROKER: kafka:19092
      AIRMEND_DSN: postgresql://airmend@postgres/airmend
    healthcheck: {disable: true} # the image's asks a worker
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/airmend.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/airmend.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/airmend.yml:ro
      - ./grafana/airmend.json:/etc/grafana/dashboards/airmend.json:ro

volumes:
  kafka:
  compiled:
  postgres:
  prometheus:
  alertmanager:
