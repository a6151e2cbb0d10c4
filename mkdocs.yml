site_name: evalkit
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: white }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: black }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Results that you have:
          - Read results: reading.md
          - Compare two methods: compare.md
          - Show all methods side by side: benchmark.md
          - Generalise to other tasks: tasks.md
          - Evaluate on questions: evaluations.md
          - Analyse a sweep: sweeps.md
      - A study:
          - Use your own trainer: own-trainer.md
          - Choose how many seeds: power.md
          - Tune fairly: tuning.md
          - Compare many arms: factors.md
          - Run and change a study: guard.md
          - Use a cluster: cluster.md
          - Make a report: reports.md
          - Write a paper: paper.md
          - Publish or check a study: evidence.md
      - Games:
          - Play a round robin: arena.md
          - Use your own agents: agents.md
          - Rate players: ratings.md
          - Measure exploitability: exploitability.md
          - Judge each move: move-level.md
          - Let a language model play: language-models.md
          - Add a game, trainer or measure: extending.md
  - Explanations:
      - Statistics: statistics.md
      - Measured error rates: calibration.md
      - What a study proves: trust.md
      - Statistics for games: arena-methods.md
      - The project's own studies: studies.md
  - Reference:
      - Glossary: glossary.md
      - The plan: plan.md
      - The guard's rules: rules.md
      - Runs of your own trainer: runs.md
      - Input formats: inputs.md
      - Stored formats: formats.md
      - The game log: game-log.md
      - Python: python.md
      - API: api.md
      - Built-in games: games.md
      - Built-in trainers: trainers.md
      - Speed: speed.md
      - Working on evalkit: development.md
