# Each target sets up the environment that it needs. Only Python 3.11+ and make are required.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-unit lint test-numpy1 traces bench testbeds clean

demo: $(VENV)/.core
	$(BIN)/afcore demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto --dist worksteal $(ARGS)

test-unit:
	$(MAKE) test ARGS='-m "not slow" $(ARGS)'

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What runs on a board, under the numpy and OpenCV of Raspberry Pi OS Bookworm.
test-numpy1:
	$(MAKE) test VENV=.venv-numpy1 PINS='"numpy==1.24.*" "opencv-python-headless==4.6.*"' EXTRAS=test \
		ARGS='$(BOARD_TESTS)'

BOARD_TESTS := tests/afcore tests/afdrivers tests/aftools/cli/test_board_commands.py tests/aftools/cli/test_demo.py

# Renews the controller's reference traces, after a change that is meant to alter its behaviour.
traces: $(VENV)/.test
	$(BIN)/python tests/afcore/control/test_traces.py

# Every script runs, and the status says whether any missed its target. BENCH=phase_speed runs one.
BENCH ?= $(basename $(notdir $(wildcard tools/benchmarks/[a-z]*.py)))
bench: $(VENV)/.bench
	@missed=; for name in $(BENCH); do \
		echo "== $$name, at $$(date +%T)"; $(BIN)/python tools/benchmarks/$$name.py || missed="$$missed $$name"; \
	done; test -z "$$missed" || { echo "Missed or failed:$$missed"; false; }

testbeds: $(VENV)/.test
	PYTHON=$(BIN)/python tools/testbeds/run

clean:
	rm -rf .venv .venv-numpy1 build *.egg-info

# apt's picamera2 is built against the system's numpy, so share both and keep that version.
ifeq ($(shell $(PYTHON) -c "import importlib.util as u; print(bool(u.find_spec('picamera2')))"),True)
VENV_OPTIONS := --system-site-packages
PINS ?= numpy==$(shell $(PYTHON) -c "import numpy; print(numpy.__version__)")
endif
# pip's headless OpenCV would hide apt's, which can open windows, where the environment sees that.
APT_PACKAGES := /usr/lib/python3/dist-packages
ifneq ($(wildcard $(APT_PACKAGES)/cv2*),)
KEEP_SYSTEM_OPENCV := if $(BIN)/python -m site | grep -q $(APT_PACKAGES); then \
	$(BIN)/python -m pip uninstall --quiet --yes opencv-python-headless; fi
endif
EXTRAS ?= test,cluster,web
INSTALL := $(BIN)/python -m pip install --quiet $(PINS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV_OPTIONS) $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	$(KEEP_SYSTEM_OPENCV)
	touch $@

# The tests check the picamera2 fake against the real signatures, which need none of its dependencies.
$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[$(EXTRAS)]"
	$(INSTALL) --no-deps picamera2
	$(KEEP_SYSTEM_OPENCV)
	touch $@

$(VENV)/.lint: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[test,cluster,lint,train,web]"
	touch $@

$(VENV)/.bench: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[test,train,web,optics]"
	touch $@
