"""Prints an OTLP trace request as JSON, read by OpenTelemetry's own definitions. A field that they lack is an error."""

import sys
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)

request = ExportTraceServiceRequest.FromString(Path(sys.argv[1]).read_bytes())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size
print(MessageToJson(request))
