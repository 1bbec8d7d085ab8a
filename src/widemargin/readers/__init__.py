"""A file goes in and a table comes out. Nothing here knows of models."""
