# Listens beyond loopback, for clients that send `Authorization: Bearer TOKEN`. Without a token it does not start.
# The token travels in the clear: outside a private network, add `tls:` to both protocols.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-0.0.0.0}:${env:COLLECTOR_GRPC_PORT:-4317}
        auth: {authenticator: bearertokenauth}
      http:
        endpoint: ${env:COLLECTOR_HOST:-0.0.0.0}:${env:COLLECTOR_HTTP_PORT:-4318}
        auth: {authenticator: bearertokenauth}

extensions:
  bearertokenauth:
    token: ${env:COLLECTOR_TOKEN}

service:
  extensions: [health_check, file_storage, bearertokenauth]
