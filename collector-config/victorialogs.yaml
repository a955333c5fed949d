# Read with: --store victorialogs+http://127.0.0.1:9428
processors:
  transform/victorialogs:
    error_mode: ignore
    log_statements:
      # A second service.name, beside the resource's, crashes VictoriaLogs 1.52, and would do so again at every retry.
      - replace_all_patterns(log.attributes, "key", "^service\\.name$$", "app_service_name")
      - replace_all_patterns(log.attributes, "key", "^service$$", "app_service") where IsMap(log.attributes["service"])
      - replace_all_patterns(log.body, "key", "^service(\\.name)?$$", "app_$$0") where IsMap(log.body)
      # It would discard these.
      - replace_all_patterns(log.attributes, "key", "^_(msg|time|stream|stream_id)$$", "app_$$1")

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
      processors: [memory_limiter, transform/victorialogs]
      exporters: [otlp_http/victorialogs]
