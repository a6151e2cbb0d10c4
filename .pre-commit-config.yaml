# The hooks use the activated environment's tools, so constraints.txt alone fixes their versions.
exclude: ^tests/released/
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: import-contracts
        name: import contracts
        entry: lint-imports
        language: system
        files: ^(evalkit/|trainers/|pyproject\.toml$)
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^(evalkit/|trainers/|pyproject\.toml$)
        pass_filenames: false
