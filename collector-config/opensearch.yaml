# Install opensearch-template.json first. Read with: --store opensearch+http://127.0.0.1:9200/sandtrace-logs
processors:
  transform/opensearch:
    error_mode: ignore
    log_statements:
      # The exporter would store such a record under the year 1970.
      - set(log.time_unix_nano, log.observed_time_unix_nano) where log.time_unix_nano == 0
      # A flat_object refuses a record with a value of over 32 KB, which a stack trace can reach.
      - truncate_all(log.attributes, 30000) where log.attributes["sandtrace.run.facts"] == nil

exporters:
  opensearch:
    http:
      endpoint: ${env:OPENSEARCH_URL:-http://127.0.0.1:9200}
    logs_index: sandtrace-logs
    sending_queue:
      storage: file_storage
      queue_size: 100000
      batch: {sizer: bytes, min_size: 500000, max_size: 3000000, flush_timeout: 200ms}
    # This exporter retries a refusal such as 429, but is known to drop a batch when OpenSearch is unreachable.
    retry_on_failure: {enabled: true, initial_interval: 1s, max_interval: 5s, max_elapsed_time: 0}

service:
  pipelines:
    logs:
      processors: [memory_limiter, transform/opensearch]
      exporters: [opensearch]
