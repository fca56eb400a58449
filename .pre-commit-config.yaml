# Set up with: make lint && .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - id: lint
        name: Ruff and mypy
        entry: make lint
        language: system
        types_or: [python, pyi, toml]
        pass_filenames: false
