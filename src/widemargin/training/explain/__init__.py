"""Say why a model gives its answers: column importance, reasons and similar rows."""
