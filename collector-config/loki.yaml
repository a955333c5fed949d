# Read with: --store loki+http://127.0.0.1:3100
processors:
  transform/loki:
    error_mode: ignore
    log_statements:
      # Loki refuses a record with over 64 KB of attributes, which a stack trace can reach.
      - truncate_all(log.attributes, 30000) where log.attributes["sandtrace.run.facts"] == nil

exporters:
  otlp_http/loki:
    endpoint: ${env:LOKI_URL:-http://127.0.0.1:3100}/otlp
    headers:
      X-Scope-OrgID: "${env:LOKI_TENANT:-fake}"  # Loki's own name for the only tenant
    sending_queue:
      storage: file_storage
      queue_size: 100000
      batch: {sizer: bytes, min_size: 500000, max_size: 3000000, flush_timeout: 200ms}
    retry_on_failure: {enabled: true, initial_interval: 1s, max_interval: 5s, max_elapsed_time: 0}

service:
  pipelines:
    logs:
      processors: [memory_limiter, transform/loki]
      exporters: [otlp_http/loki]
