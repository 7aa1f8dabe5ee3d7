"""From OTLP and trace files to records, and from records to runs."""
