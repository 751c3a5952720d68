# An OpenTelemetry Collector (the contrib build) beside the agents. It holds their telemetry on disk while
# SuperWitness is away. Set SW_URL, and SW_API_KEY to a key from:
#   superwitness key create collector --kind service --grant telemetry:write

extensions:
  file_storage:
    directory: /var/lib/otelcol-contrib/queue
    create_directory: true

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
        max_recv_msg_size_mib: 64
      http:
        endpoint: 127.0.0.1:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 512
  # SuperWitness would list each of its own requests as a run. Give them another pipeline to keep them.
  filter:
    error_mode: ignore
    traces:
      span: ['resource.attributes["service.name"] == "superwitness"']

exporters:
  otlphttp:
    endpoint: ${env:SW_URL}
    headers:
      Authorization: Bearer ${env:SW_API_KEY}
    retry_on_failure:
      max_elapsed_time: 0s
    sending_queue:
      storage: file_storage
      queue_size: 100000

service:
  extensions: [file_storage]
  pipelines:
    traces: &pipeline
      receivers: [otlp]
      # No `batch`: it answers agents while their spans are still only in memory.
      processors: [memory_limiter, filter]
      exporters: [otlphttp]
    logs: *pipeline
    metrics: *pipeline
