export PATH := $(CURDIR)/.venv/bin:$(PATH)
unexport VIRTUAL_ENV

.PHONY: setup demo test test-in-process test-on-spark test-platforms lint benchmark reference lock clean

setup:
	@sh scripts/setup.sh

demo: setup
	@sh scripts/demo.sh

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test: lint
	@$(MAKE) --jobs=2 --output-sync=target --no-print-directory test-in-process test-on-spark

test-in-process: setup
	.venv/bin/pytest --ignore tests/platform --ignore tests/spark --ignore tests/neural

test-on-spark: setup
	.venv/bin/pytest tests/spark tests/neural

test-platforms: setup
	@sh scripts/platforms.sh
	.venv/bin/pytest tests/platform

# make benchmark DATA=directory [CASES="score predict"]
benchmark: setup
	.tools/bin/uv pip install --quiet --python .venv --group bench --constraints requirements.lock
	.venv/bin/python -m benchmarks "$(DATA)" $(CASES)

reference: setup
	.venv/bin/python -m scripts.reference

lock: setup
	.tools/bin/uv pip compile pyproject.toml --quiet --universal --python-version 3.14 \
		--extra nets --extra nltk --extra spark-nlp --extra xgboost --extra mlflow --group dev \
		--generate-hashes --no-annotate --no-header --output-file requirements.lock

clean:
	find hopper_spark -name __pycache__ -prune -exec rm -r {} +
