const { resourceFromAttributes } = require("@opentelemetry/resources");
const { BatchLogRecordProcessor, LoggerProvider } = require("@opentelemetry/sdk-logs");
const { OTLPLogExporter } = require(`@opentelemetry/exporter-logs-otlp-${process.argv[2]}`);

const provider = new LoggerProvider({
  resource: resourceFromAttributes({ "service.name": "shop" }),
  processors: [new BatchLogRecordProcessor({ exporter: new OTLPLogExporter() })],
});
const logger = provider.getLogger("shop");
const attributes = { "code.file.path": "pay.js", "code.line.number": 24, request_id: "req-1" };
logger.emit({ severityNumber: 9, body: "checkout began", attributes });
logger.emit({ severityNumber: 17, body: "no charge", attributes });
provider.shutdown();
