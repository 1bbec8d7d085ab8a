"""Crammer and Singer's machine: all classes in one problem."""
