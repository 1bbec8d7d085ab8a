"""Streams that never end: learning from them, and watching them."""
