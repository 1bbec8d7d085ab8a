"""Let a fitted exact model learn further rows, without the rows that it was trained on."""
