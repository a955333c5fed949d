# Sends traces and metrics to the OTLP/HTTP endpoint TELEMETRY_URL.
exporters:
  otlp_http/telemetry:
    endpoint: ${env:TELEMETRY_URL}
    sending_queue:
      storage: file_storage
      queue_size: 100000
      batch: {sizer: bytes, min_size: 500000, max_size: 3000000, flush_timeout: 200ms}
    retry_on_failure: {enabled: true, initial_interval: 1s, max_interval: 5s, max_elapsed_time: 0}

service:
  pipelines:
    traces:
      exporters: [otlp_http/telemetry]
    metrics:
      exporters: [otlp_http/telemetry]
