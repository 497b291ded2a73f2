VENV := .venv
BIN := $(VENV)/bin
PYTHON ?= python3
UV := $(BIN)/uv
# The lock pins every package and its hashes, whichever extras are asked for.
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints requirements.lock
HARNESS := PYTHONPATH=tests $(BIN)/python -m harness
OFFLINE := $(BIN)/python tests/harness/offline.py
BENCHMARK := env PYTHONPATH=tests $(BIN)/python -u
# The tests start Python thousands of times, and each start would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test lint test-fast test-local test-online test-cluster other-tests soak bench
.PHONY: local-tools cluster-tools tools image install generated lock

demo: $(VENV)/.demo
	$(BIN)/skilltrial run examples/skills/office-facts examples/skills/good-manners --attempts 1

# It needs no program or model beyond `make install`.
check: lint test-fast

# The image and then the cluster's tests take longest, so they start at once, and the others get the time that is left.
# A machine that cannot start a cluster runs all the others, unless SKILLTRIAL_TEST_EVERYTHING is set, as it is in CI.
test: install
	@if obstacle=$$($(HARNESS).tools cluster-kind 2>&1); then $(MAKE) --jobs 3 test-cluster other-tests; \
	elif [ -n "$$SKILLTRIAL_TEST_EVERYTHING" ]; then echo "$$obstacle"; exit 1; \
	else $(MAKE) other-tests && printf '\nLEFT OUT: all of tests/cluster. %s\n' "$$obstacle"; fi

other-tests: local-tools
	nice -n 5 $(MAKE) --jobs 1 --old-file=local-tools check test-local test-online

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-fast: install
	$(OFFLINE) $(BIN)/pytest --numprocesses 2 tests/fast

test-local: local-tools
	$(OFFLINE) $(BIN)/pytest --numprocesses 3 --durations 10 -rfEs tests/local

# These ask the package index.
test-online: install
	$(BIN)/pytest tests/online

test-cluster: image local-tools
	$(BIN)/pytest --durations 10 tests/cluster

# The faults and the fuzzing at full length; then each guard is removed in turn, and its test must fail.
# The CLIs that `make test` runs in only a few tests go through all the others.
# Last come other ways to install, and an upgrade from the first release, whose image takes minutes to build.
soak: tools
	$(OFFLINE) $(BIN)/pytest -rP --long --hypothesis-profile long \
		tests/local/test_faults.py tests/fast/test_fuzzing.py tests/fast/test_agreement.py \
		tests/local/test_equal_products.py tests/local/without_guards.py
	$(OFFLINE) $(BIN)/pytest --long -m long tests/local
	$(BIN)/pytest -rP --long tests/cluster/test_faults.py tests/cluster/without_guards.py tests/cluster/test_upgrade.py
	$(BIN)/pytest -rP tests/cluster/records_outages.py
	$(BIN)/pytest tests/cluster/other_installations.py tests/cluster/store_upkeep.py
	$(BIN)/pytest -rP tests/cluster/from_first_release.py

# Beside the peers, all without a network: the cluster has none either.
bench: tools
	$(BENCHMARK) benchmarks/peers.py
	$(OFFLINE) $(BENCHMARK) benchmarks/local_speed.py
	$(OFFLINE) $(BENCHMARK) benchmarks/gateway_speed.py
	$(OFFLINE) $(BENCHMARK) benchmarks/release_speed.py
	$(OFFLINE) $(BENCHMARK) benchmarks/edit_loop.py
	$(OFFLINE) $(BENCHMARK) benchmarks/container_speed.py
	$(BENCHMARK) benchmarks/cluster_speed.py 48 3 8
	$(BENCHMARK) benchmarks/source_size.py

# Sandboxes see the runner read-only, so they could not keep what they compile of it.
local-tools: install
	$(BIN)/python -m compileall -q runner
	$(HARNESS).tools local

cluster-tools: install
	$(HARNESS).tools cluster

tools: local-tools cluster-tools

image: cluster-tools
	$(HARNESS).image

install: $(VENV)/.all

# Writes below OUT, so that a test can compare the result with what is committed.
OUT ?= .
generated: install
	mkdir -p $(addprefix $(OUT)/,crds dashboards docs helm/skilltrial/files)
	$(BIN)/python -m skilltrial.cluster.crd $(OUT)/crds $(OUT)/helm/skilltrial/files
	$(BIN)/python -m skilltrial.reports.model > $(OUT)/docs/report.schema.json
	$(BIN)/python scripts/dashboards.py $(OUT)/dashboards $(OUT)/helm/skilltrial/files
	$(BIN)/python scripts/reference.py $(OUT)/crds > $(OUT)/docs/resources.md

lock: $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group dev --group build --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate --output-file requirements.lock

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv==0.14.0

$(VENV)/.demo: pyproject.toml requirements.lock | $(UV)
	$(INSTALL) --editable '.[embedded]'
	touch $@

$(VENV)/.all: pyproject.toml requirements.lock | $(UV)
	$(INSTALL) --editable '.[dedup,embedded,operator,judge]' --group dev --group build
	touch $@
