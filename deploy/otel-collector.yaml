# For the contrib build of the OpenTelemetry Collector. The queue is on disk, so what the agents have sent
# outlasts an outage of tracegrade and a restart of the Collector. Keep the folder on a volume.
extensions:
  file_storage/tracegrade:
    directory: /var/lib/otelcol/tracegrade
    create_directory: true
    fsync: true

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:OTLP_HOST:-localhost}:4317"}
      http: {endpoint: "${env:OTLP_HOST:-localhost}:4318"}

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20
  # tracegrade has no use for these, and would report each as rejected.
  filter/traced:
    error_mode: ignore
    logs:
      log_record:
        - trace_id == TraceID(0x00000000000000000000000000000000)

# No batch processor: it would acknowledge spans that are still only in memory.
exporters:
  otlp_http/tracegrade:
    endpoint: ${env:TRACEGRADE_ENDPOINT}
    headers:
      Authorization: Bearer ${env:TRACEGRADE_SEND_TOKEN}
    timeout: 30s
    retry_on_failure:
      max_elapsed_time: 0s  # never give up
    sending_queue:
      storage: file_storage/tracegrade
      queue_size: 100000

service:
  extensions: [file_storage/tracegrade]
  pipelines:
    traces/tracegrade:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/tracegrade]
    logs/tracegrade:
      receivers: [otlp]
      processors: [memory_limiter, filter/traced]
      exporters: [otlp_http/tracegrade]
