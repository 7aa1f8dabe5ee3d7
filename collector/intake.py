"""From a batch to the records that are stored."""

from collections import Counter

from tracegrade.collector.batch import Batch
from tracegrade.collector.limits import MAX_TRACE_RECORDS
from tracegrade.collector.redaction import Redactor
from tracegrade.schemas.span import NOT_PRODUCTION, TRIAL_TRACE_PREFIX, Span
from tracegrade.store.records import Due, Record


def records(batch: Batch, redactor: Redactor, whole: bool = False) -> list[Record]:
    """`whole` says that nothing more is coming, as with a file, so there is no need to wait."""
    _refuse_giants(batch)
    spans = [
        Record(span.trace_id, span.span_id, "span", Due.NOW if whole else _due(span), redactor.encode(span))
        for span in batch.spans
    ]
    for log in batch.logs:
        due = Due.NOW if whole else Due.NEVER if log.trace_id.startswith(TRIAL_TRACE_PREFIX) else Due.TIMEOUT
        spans.append(Record(log.trace_id, "", "log", due, redactor.encode(log)))
    return spans


def _due(span: Span) -> Due:
    if (
        span.trace_id.startswith(TRIAL_TRACE_PREFIX)
        or NOT_PRODUCTION in span.resource
        or NOT_PRODUCTION in span.attributes
    ):
        return Due.NEVER
    return Due.SETTLE if span.is_root else Due.TIMEOUT


def _refuse_giants(batch: Batch) -> None:
    if len(batch.spans) <= MAX_TRACE_RECORDS:
        return
    sizes = Counter(span.trace_id for span in batch.spans)
    cause = f"its trace has more than {MAX_TRACE_RECORDS:,} spans"
    batch.rejected += [
        f"span {s.span_id}: {cause}" for s in batch.spans if sizes[s.trace_id] > MAX_TRACE_RECORDS
    ]
    batch.spans = [span for span in batch.spans if sizes[span.trace_id] <= MAX_TRACE_RECORDS]
