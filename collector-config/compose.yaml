# A Collector and VictoriaLogs, both published on loopback only:
#   COLLECTOR_TOKEN=... docker compose up --detach
services:
  victorialogs:
    image: victoriametrics/victoria-logs:v1.52.2
    command: [-storageDataPath=/data, -retentionPeriod=30d]
    ports: ["127.0.0.1:9428:9428"]
    volumes: ["logs:/data"]
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config=/config/base.yaml, --config=/config/victorialogs.yaml, --config=/config/network.yaml]
    user: "0"  # a new volume belongs to root
    cap_drop: [ALL]
    environment:
      COLLECTOR_TOKEN: ${COLLECTOR_TOKEN:?choose a token for the clients of the Collector}
      COLLECTOR_DATA: /data
      VICTORIALOGS_URL: http://victorialogs:9428
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes: [".:/config:ro", "collector:/data"]
    restart: unless-stopped

volumes:
  logs:
  collector:
