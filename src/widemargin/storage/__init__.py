"""The model file, its migration, and exports to other tools."""
