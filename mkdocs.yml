site_name: xruntime
site_dir: build/site
use_directory_urls: false # so that the site also works from a folder
theme:
  name: readthedocs
  highlightjs: false
hooks: [tools/site_files.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            docstring_section_style: list
            separate_signature: true
            show_signature_annotations: true
            line_length: 100
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Overview: index.md
  - Getting started: getting-started.md
  - Guides:
      - onnx.md
      - onnxruntime.md
      - numpy.md
      - ops.md
      - precision.md
      - control-flow.md
      - serving.md
      - debugging.md
      - cli.md
      - xnnpack.md
  - API reference:
      - reference/core.md
      - reference/ops.md
      - reference/onnx.md
  - Measurements:
      - performance.md
      - benchmarks.md
      - accuracy.md
  - The project:
      - architecture.md
      - development.md
      - CHANGELOG.md
