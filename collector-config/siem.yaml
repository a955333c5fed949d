# An example: audit records also go to a SIEM that takes OTLP/HTTP. For another kind, swap in its exporter.
exporters:
  otlp_http/siem:
    endpoint: ${env:SIEM_URL}
    headers:
      Authorization: Bearer ${env:SIEM_TOKEN}
    sending_queue:
      storage: file_storage
      queue_size: 100000
      batch: {sizer: bytes, min_size: 500000, max_size: 3000000, flush_timeout: 200ms}
    retry_on_failure: {enabled: true, initial_interval: 1s, max_interval: 5s, max_elapsed_time: 0}

service:
  pipelines:
    logs/audit:
      exporters: [file/audit, otlp_http/siem]
