# One Kafka broker, Triton and any number of workers, for one machine. See docs/operating.md.
#   docker compose -f docker/compose.yaml up --build --scale worker=3
name: textshield

x-triton: &triton
  image: nvcr.io/nvidia/tritonserver:26.09-py3
  command:
    - tritonserver
    - --model-repository=/models
    - --model-control-mode=poll
    - --repository-poll-secs=2
    - --exit-timeout-secs=5
  volumes:
    - &models ${MODEL_REPO:-../triton_repo}:/models:ro
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.0
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 20s
      start_period: 90s
    restart: unless-stopped

  triton:
    <<: *triton
    profiles: [cpu]

  # Needs MODEL_REPO to name a repository written by `textshield export --gpu-only --gpu-repo FOLDER`.
  triton-gpu:
    <<: *triton
    profiles: [gpu]
    networks:
      default:
        aliases: [triton]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  # It waits for Triton by itself, and publishes no port, so it scales.
  worker:
    image: textshield:0.1.0
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      TEXTSHIELD_BROKER: kafka:19092
      TEXTSHIELD_CREATE_TOPICS: "true"
      TEXTSHIELD_TRITON: triton:8001
      TEXTSHIELD_MODEL_REPO: /models
      TEXTSHIELD_POLICY: /policy/policy.toml
    volumes:
      - *models
      # The folder, because a mounted file does not follow an editor that saves by renaming.
      - ./policy:/policy:ro
    depends_on:
      kafka:
        condition: service_healthy
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    ports:
      - 127.0.0.1:3000:3000
    environment:
      # Anyone on this machine may look. There is no account, so no default password either.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./monitoring/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboard.json:ro

volumes:
  kafka:
