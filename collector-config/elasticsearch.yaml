# Install elasticsearch-template.json first. Read with: --store elasticsearch+http://127.0.0.1:9200/sandtrace-logs
processors:
  transform/elasticsearch:
    error_mode: ignore
    log_statements:
      # Some mappings give the time back in milliseconds, which would change the order of records.
      - set(log.attributes["sandtrace.record.time"], String(log.time_unix_nano)) where log.time_unix_nano != 0

exporters:
  elasticsearch:
    endpoint: ${env:ELASTICSEARCH_URL:-http://127.0.0.1:9200}
    api_key: "${env:ELASTICSEARCH_API_KEY:-}"
    logs_index: sandtrace-logs
    sending_queue:
      storage: file_storage
      queue_size: 100000
      batch: {sizer: bytes, min_size: 500000, max_size: 3000000, flush_timeout: 200ms}
    # This exporter counts its retries, and has no value for "without end".
    retry:
      enabled: true
      max_retries: 1000000000
      initial_interval: 1s
      max_interval: 5s
      retry_on_status: [429, 502, 503, 504]

service:
  pipelines:
    logs:
      processors: [memory_limiter, transform/elasticsearch]
      exporters: [elasticsearch]
