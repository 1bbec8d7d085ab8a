site_name: widemargin
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false, warnings: false }
            docstring_section_style: list
            filters: ["!^_", "!_$"]
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
