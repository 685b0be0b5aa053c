site_name: lightning_rl
strict: true
theme: readthedocs
exclude_docs: "*.py*"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/settings_tables.py]
            show_root_heading: true
            show_root_full_path: false
            heading_level: 3
            show_source: false
            warn_unknown_params: false
nav:
  - Start:
      - index.md
      - choosing.md
      - from-other-libraries.md
  - Your problem:
      - own-env.md
      - simulators.md
      - goals.md
      - rules-and-limits.md
      - several-agents.md
      - images.md
      - offline.md
      - export.md
  - Research:
      - trials.md
      - own-algorithm.md
      - papers.md
  - Algorithms:
      - algorithms/on-policy.md
      - algorithms/off-policy.md
      - algorithms/offline.md
      - algorithms/options.md
  - Reference:
      - runs.md
      - datasets.md
      - envs.md
      - results.md
      - architecture.md
      - api.md
