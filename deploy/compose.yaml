# The whole stack on one machine. Every port is published on loopback only.
name: trimtab

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      # Containers and programs on the host know the broker by different names.
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  trimtab:
    image: trimtab
    pull_policy: build # the name is local; nothing by it is to be fetched
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped # on any fault a worker exits, and recovers from the log
    stop_grace_period: 60s # for a last checkpoint
    depends_on: [kafka, alertmanager]
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["./trimtab.yaml:/etc/trimtab/trimtab.yaml:ro"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    environment:
      TRIMTAB_CONFIG: /etc/trimtab/trimtab.yaml
      TRIMTAB_KAFKA: kafka:19092
      TRIMTAB_ALERTMANAGER: http://alertmanager:9093
      TRIMTAB_EXTERNAL_URL: ${TRIMTAB_EXTERNAL_URL:-http://localhost:8470}
      TRIMTAB_AGENT_TOKEN: ${TRIMTAB_AGENT_TOKEN:?copy env.example to .env and fill it in}
      TRIMTAB_OPERATOR_TOKEN: ${TRIMTAB_OPERATOR_TOKEN:?copy env.example to .env and fill it in}

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    secrets: [pagerduty_routing_key, slack_webhook_url]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [agent_token]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/trimtab.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/trimtab.yml:ro
      - ./grafana/trimtab.json:/etc/grafana/dashboards/trimtab.json:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?copy env.example to .env and fill it in}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/trimtab.json

secrets:
  agent_token: {environment: TRIMTAB_AGENT_TOKEN}
  pagerduty_routing_key: {environment: PAGERDUTY_ROUTING_KEY}
  slack_webhook_url: {environment: SLACK_WEBHOOK_URL}

volumes:
  kafka:
  alertmanager:
  prometheus:
  grafana:
