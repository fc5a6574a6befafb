# An OpenTelemetry Collector in front of Trimtab, for agents that export over gRPC.
# The Kafka exporter is in the contrib distribution. To use it, put `kafka` in place of `otlp_http`
# in both pipelines, and run `trimtab serve --kafka ... --otlp-spans otlp_spans --otlp-logs otlp_logs`.

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "127.0.0.1:4317"}
      http: {endpoint: "127.0.0.1:4318"}

exporters:
  otlp_http:
    endpoint: http://127.0.0.1:8470
    headers: {Authorization: "Bearer ${env:TRIMTAB_AGENT_TOKEN:-}"}
    compression: zstd
    timeout: 60s # the reply waits until the events are durable
    sending_queue:
      batch: {flush_timeout: 1s, sizer: bytes, min_size: 1000000, max_size: 8000000}
  kafka:
    brokers: ["127.0.0.1:9092"]
    traces: {topic: otlp_spans}
    logs: {topic: otlp_logs}
    producer: {compression: zstd, required_acks: -1}
    sending_queue:
      # Under Kafka's limit of 1 MB for a record.
      batch: {flush_timeout: 1s, sizer: bytes, min_size: 500000, max_size: 900000}

service:
  pipelines:
    traces: {receivers: [otlp], exporters: [otlp_http]}
    logs: {receivers: [otlp], exporters: [otlp_http]}
