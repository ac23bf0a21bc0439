PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
OFFLINE := OCTANT_OFFLINE=1 WANDB_MODE=offline WANDB_ERROR_REPORTING=false
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
INSTALL = $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt
# uv installs no bytecode, and each process of a test would spend ten seconds compiling its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test bench gpu-check tables

setup: $(INSTALLED)

# Any Python can install uv, which then finds or downloads the one in .python-version.
.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/.created: .python-version | $(filter .uv/%,$(UV))
	$(UV) venv --quiet --clear .venv
	touch $@

$(INSTALLED): .venv/.created pyproject.toml constraints.txt | $(filter .uv/%,$(UV))
	$(INSTALL) --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/python -m src.train task=partseg dataset=demo recipe=modern budget=cpu trainer.max_epochs=4 budget.votes=1

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(OFFLINE) $(BIN)/pytest --quiet --numprocesses=auto --maxprocesses=4 $(ARGS)

# Apart from the setup, as fpsample is built from source.
.venv/.bench: $(INSTALLED)
	$(INSTALL) --editable '.[bench]'
	touch $@

bench: .venv/.bench
	$(OFFLINE) $(BIN)/python -m experiments.benchmarks $(ARGS)

gpu-check: setup
	$(OFFLINE) $(BIN)/python -m experiments.gpu_check $(ARGS)

# Every table gets its turn, and the status shows whether one failed.
tables: setup
	status=0; for table in 1 2 3 4 5 6 7 8 9 10 11; do \
		$(BIN)/python -m src.train experiment=table$$table $(ARGS); code=$$?; \
		[ $$code -lt 128 ] || exit $$code; [ $$code -eq 0 ] || status=1; \
	done; exit $$status
