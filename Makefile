PYTHON ?= python3
VENV ?= .venv
MARKS ?= not slow

.PHONY: demo test lint docs

demo: $(VENV)/core.installed
	$(VENV)/bin/python -m jdbn

test: $(VENV)/test.installed
	$(VENV)/bin/python -m pytest -n 2 -m "$(MARKS)" $(if $(MARKS),tests)

lint: $(VENV)/test.installed $(VENV)/lint.installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/pyright --pythonpath $(VENV)/bin/python

# Any warning, such as a broken link or a malformed docstring, fails the build.
docs: $(VENV)/docs.installed
	$(VENV)/bin/python -m sphinx --quiet --fail-on-warning --fresh-env \
		--conf-dir docs --doctree-dir build/doctrees . build/site

$(VENV)/core.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/%.installed: $(VENV)/core.installed
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
