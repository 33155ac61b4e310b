PYTHON ?= python3
BIN := .venv/bin
export PIP_DISABLE_PIP_VERSION_CHECK := 1

CLAUDE_VERSION := 2.1.358
CODEX_VERSION := 0.177.4
HERMES_VERSION := 0.19.0
CLIS := .tools/clis-$(CLAUDE_VERSION)-$(CODEX_VERSION)-$(HERMES_VERSION)

LITELLM_VERSION := 1.114.3
UV_VERSION := 0.14.0
LITELLM := .tools/litellm/installed-$(LITELLM_VERSION)
GSD_VERSION := 1.14.0
GSD := .tools/gsd/installed-$(GSD_VERSION)
BUBBLEWRAP := .tools/bubblewrap/bin/bwrap

# Where the system allows it, the real CLIs run with no network but loopback.
OFFLINE := $(shell unshare -n true 2>/dev/null && echo unshare -n $(BIN)/python tests/offline.py)

.PHONY: demo test test-fast lint bench setup

demo: setup
	@$(OFFLINE) $(BIN)/modelbind demo

test: setup $(LITELLM) $(GSD) $(BUBBLEWRAP)
	$(OFFLINE) $(BIN)/pytest -n auto --dist worksteal

test-fast: .venv/installed
	$(OFFLINE) $(BIN)/pytest -n auto --dist worksteal -m "not real and not slow"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup $(BUBBLEWRAP)
	@$(BIN)/python -m compileall -q router receipts
	@for script in tests/benchmarks/bench_*.py; do $(OFFLINE) $(BIN)/python $$script || exit; done

setup: .venv/installed $(CLIS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Tests and the demo start these copies alone, never a CLI that is on PATH.
$(CLIS):
	npm install --prefix .tools/node --no-audit --no-fund --no-package-lock --loglevel=error \
		@anthropic-ai/claude-code@$(CLAUDE_VERSION) @openai/codex@$(CODEX_VERSION)
	$(PYTHON) -m venv .tools/hermes
	.tools/hermes/bin/pip install --quiet 'hermes-agent[anthropic,mcp]==$(HERMES_VERSION)'
	@mkdir -p .tools/bin
	@ln -sf ../node/node_modules/.bin/claude ../node/node_modules/.bin/codex ../hermes/bin/hermes .tools/bin/
	@touch $@

# The gateway in tests/gateways. They need no litellm-enterprise, and only uv can leave it out.
$(LITELLM):
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet 'uv==$(UV_VERSION)'
	@echo 'litellm-enterprise; sys_platform == "never"' > $(@D)/overrides.txt
	$(@D)/bin/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python \
		--overrides $(@D)/overrides.txt 'litellm[proxy]==$(LITELLM_VERSION)'
	@touch $@

# GSD's own commands, which must accept a phase that modelbind has finished.
$(GSD):
	npm install --prefix $(@D) --no-audit --no-fund --no-package-lock --ignore-scripts \
		--loglevel=error @opengsd/gsd-core@$(GSD_VERSION)
	@touch $@

# Optional for users. The tests need it, so that both Linux mechanisms are tried.
$(BUBBLEWRAP):
	mkdir -p $(@D)
	if command -v bwrap >/dev/null; then ln -sf "$$(command -v bwrap)" $@; \
	else rm -r .tools/bubblewrap; micromamba create -y -q -p $(CURDIR)/.tools/bubblewrap -c conda-forge bubblewrap; fi
