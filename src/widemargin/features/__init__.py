"""Transformers that turn tables, text and pictures into features."""
