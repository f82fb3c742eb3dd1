PYTHON ?= python3

.PHONY: run test lint pins

run:
	$(PYTHON) run.py $(OPTIONS)

test lint:
	$(PYTHON) run.py $@ $(OPTIONS)

# Record the versions now in .venv, without what depends on the machine: torch's local tag (+cpu) and CUDA.
pins:
	.venv/bin/pip freeze --exclude faircore | sed 's/+.*//' | grep -vE '^(nvidia-|cuda-|triton)' > constraints.txt
