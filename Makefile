PYTHON ?= python3
CLUSTERS ?= 2000
BIN := .venv/bin
LOOPBACK_ONLY := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh

.PHONY: setup demo test quick e2e e2e-capz image-test boot-test bench lint generate release

setup: .venv/installed  ## Install everything that the other targets need
	$(BIN)/capz-bastion sandbox install

demo: .venv/installed  ## Show all three strategies on this machine
	$(BIN)/capz-bastion demo

test: setup lint  ## Run every check but e2e
	$(BIN)/pytest -q -n 3 --dist loadgroup -m "not e2e"

# These tests compute and hardly wait, so more workers than cores would only repeat the imports.
quick: .venv/installed  ## Run the tests that need no API server
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m "not sandbox and not e2e"

e2e: setup  ## Run against the real Cluster API controller and clusterctl
	$(BIN)/pytest -q -m e2e tests/e2e

# These tests mostly wait, because CAPZ pauses for 20 s after each step that ASO takes.
e2e-capz: setup  ## Run beside the real CAPZ and ASO. Needs CAPI_BINARIES and CAPZ_BINARIES
	TEST_PATIENCE=$${TEST_PATIENCE:-300} $(if $(CAPZ_BINARIES),$(LOOPBACK_ONLY)) \
	  $(BIN)/pytest -q -n 6 --dist worksteal -m e2e tests/capz

image-test: setup  ## Build the image and run it as the Pod would. Needs root, debootstrap, buildah and crun
	$(BIN)/pytest -q -m e2e tests/image

boot-test: setup  ## Boot a jump VM from its Secret. Needs root, debootstrap and systemd-nspawn
	$(BIN)/pytest -q -m e2e tests/boot

bench: setup  ## Measure exec and a fleet, and write bench.json. CLUSTERS=... is its size
	$(BIN)/python -m benchmarks.exec
	$(BIN)/python -m benchmarks.fleet --clusters $(CLUSTERS) --json bench.json

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/installed  ## Rewrite the files that are generated from the code
	$(BIN)/python -m tests.generated

release: .venv/installed  ## Write a clusterctl repository and the Helm chart to dist/. IMAGE=... names the image
	$(BIN)/python -m capz_bastion.install.release dist $(if $(IMAGE),--image '$(IMAGE)')

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[sandbox,dev]"
	touch $@
