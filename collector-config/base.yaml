# Give this file first, then one store's overlay, then any others:
#   otelcol-contrib --config base.yaml --config victorialogs.yaml
# An overlay's maps are merged into these, and its lists replace these.

receivers:
  otlp:
    protocols:
      # Loopback only. network.yaml opens other addresses, to clients that have the token.
      grpc:
        endpoint: 127.0.0.1:${env:COLLECTOR_GRPC_PORT:-4317}
      http:
        endpoint: 127.0.0.1:${env:COLLECTOR_HTTP_PORT:-4318}

# No batch processor: it acknowledges records that are only in memory. The exporters batch behind their queues.
processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:COLLECTOR_MEMORY_MIB:-1024}
  filter/audit:
    error_mode: ignore
    log_conditions:
      # Drops all but audit records, and the records that show a command to have begun.
      - log.attributes["sandbox.audit.type"] == nil and log.attributes["sandtrace.record.event"] != "sandbox.exec.begin"

exporters:
  nop:
  file/audit:
    path: ${env:COLLECTOR_DATA:-./collector-data}/audit.jsonl
    create_directory: true
    # With rotation the exporter also writes through, so a kill loses nothing.
    rotation:
      max_megabytes: 100
      max_backups: 100

extensions:
  health_check:
    endpoint: 127.0.0.1:${env:COLLECTOR_HEALTH_PORT:-13133}
  file_storage:
    directory: ${env:COLLECTOR_DATA:-./collector-data}/queue
    create_directory: true
    fsync: true

service:
  extensions: [health_check, file_storage]
  telemetry:
    metrics:
      level: none
  pipelines:
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: []  # set by the store's overlay
    logs/audit:
      receivers: [otlp]
      processors: [memory_limiter, filter/audit]
      exporters: [file/audit]
    # Accepted and discarded, until telemetry.yaml names a place for them.
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [nop]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [nop]
