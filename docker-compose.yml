# Thalweg on the official Kafka and ClickHouse images. docs/deployment.md says how to make the passwords.
name: thalweg

x-passwords:
  - &kafka-password ${KAFKA_PASSWORD:?Put KAFKA_PASSWORD in .env, as docs/deployment.md shows}
  - &clickhouse-password ${CLICKHOUSE_PASSWORD:?Put CLICKHOUSE_PASSWORD in .env, as docs/deployment.md shows}
  - &kafka-login >-
    org.apache.kafka.common.security.plain.PlainLoginModule required
    username="thalweg" password="${KAFKA_PASSWORD:?}" user_thalweg="${KAFKA_PASSWORD:?}";

services:
  thalweg:
    build:
      context: .
      dockerfile: infra/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on: [kafka, clickhouse]
    ports: ["127.0.0.1:5080:5080"]
    volumes: ["thalweg:/data"]
    environment:
      THALWEG_KAFKA_SERVERS: kafka:9092
      THALWEG_KAFKA_USERNAME: thalweg
      THALWEG_KAFKA_PASSWORD: *kafka-password
      THALWEG_CLICKHOUSE_URL: http://clickhouse:8123
      THALWEG_CLICKHOUSE_USER: thalweg
      THALWEG_CLICKHOUSE_PASSWORD: *clickhouse-password

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENERS: CLIENT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CLIENT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CLIENT
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CLIENT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
      KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_SASL_MECHANISM_INTER_BROKER_PROTOCOL: PLAIN
      KAFKA_SASL_MECHANISM_CONTROLLER_PROTOCOL: PLAIN
      KAFKA_LISTENER_NAME_CLIENT_PLAIN_SASL_JAAS_CONFIG: *kafka-login
      KAFKA_LISTENER_NAME_CONTROLLER_PLAIN_SASL_JAAS_CONFIG: *kafka-login
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no replica, only a flush makes an acknowledgement true.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1

  clickhouse:
    image: clickhouse/clickhouse-server:26.12
    restart: unless-stopped
    ports: ["127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits:
      nofile: 262144
    environment:
      CLICKHOUSE_USER: thalweg
      CLICKHOUSE_PASSWORD: *clickhouse-password
      CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT: 1

volumes:
  thalweg:
  kafka:
  clickhouse:
