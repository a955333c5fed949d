# Read with: --store victorialogs+http://127.0.0.1:9428
exporters:
  otlp_http/victorialogs:
    endpoint: ${env:VICTORIALOGS_URL:-http://127.0.0.1:9428}/insert/opentelemetry
    headers:
      # Otherwise every resource attribute is a stream field, and every run a new stream.
      VL-Stream-Fields: service.name
    sending_queue:
      storage: file_storage
      queue_size: 100000
      batch: {sizer: bytes, min_size: 500000, max_size: 3000000, flush_timeout: 200ms}
    retry_on_failure: {enabled: true, initial_interval: 1s, max_interval: 5s, max_elapsed_time: 0}

service:
  pipelines:
    logs:
      exporters: [otlp_http/victorialogs]
