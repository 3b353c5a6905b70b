"""Decodes the requests in the files that the arguments name. They hold one turn, in which a sub-agent reads a file."""

import sys
from collections import Counter
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span


def main() -> None:
    spans: dict[bytes, Span] = {}
    for name in sys.argv[1:]:
        for batch in ExportTraceServiceRequest.FromString(Path(name).read_bytes()).resource_spans:
            assert {it.key: it.value.string_value for it in batch.resource.attributes}["service.name"] == "longrein"
            spans.update((span.span_id, span) for scope in batch.scope_spans for span in scope.spans)

    operations: Counter[str] = Counter()
    for span in spans.values():
        attributes = {it.key: it.value for it in span.attributes}
        operation = attributes["gen_ai.operation.name"].string_value
        operations[operation] += 1
        assert (len(span.trace_id), len(span.span_id)) == (16, 8), span
        assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano, span
        assert span.name == "invoke_agent lead" or spans[span.parent_span_id].trace_id == span.trace_id, span
        if operation == "chat":
            assert span.kind == Span.SPAN_KIND_CLIENT, span
            assert attributes["gen_ai.provider.name"].string_value == "anthropic", span
            assert attributes["gen_ai.usage.output_tokens"].int_value > 0, span
    assert operations == {"invoke_agent": 2, "chat": 4, "execute_tool": 2}, operations


if __name__ == "__main__":
    main()
