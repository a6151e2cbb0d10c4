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
  - Your first study:
      - Tutorial: tutorial.md
      - Tuning: tuning.md
      - Factors, contrasts and many arms: factors.md
      - How many seeds?: power.md
      - Running, exploring and amending: guard.md
      - Reports: reports.md
      - Writing a paper: paper.md
      - The reward-scaling studies: reward-scaling.md
  - Your own trainer:
      - Commands, functions and logs: own-trainer.md
      - Clusters: cluster.md
      - Extending evalkit: extending.md
  - Results that you already have:
      - Compare: compare.md
      - All arms side by side: benchmark.md
      - Claims about other tasks: tasks.md
      - Evaluations on questions: evaluations.md
      - Sweeps that were already run: sweeps.md
      - Reading results: reading.md
      - The arena: arena.md
      - Your own agents: agents.md
      - Ratings: ratings.md
      - Exploitability: exploitability.md
      - Move-level measures: move-level.md
  - Reviewing a study:
      - Evidence: evidence.md
      - The game log: game-log.md
  - Reference:
      - The plan: plan.md
      - Statistics: statistics.md
      - Calibration: calibration.md
      - Python: python.md
      - API: api.md
      - Formats: formats.md
      - Games:
          - Leduc: leduc.md
          - Gin Rummy: gin-rummy.md
          - Cribbage: cribbage.md
          - Board games: boards.md
      - Trainers and players:
          - Tabular trainers and NFSP: trainers.md
          - PPO, MMD, TRPO and DAgger: policy-networks.md
          - Search: search.md
          - Language models: language-models.md
      - Speed: speed.md
      - Working on evalkit: development.md
