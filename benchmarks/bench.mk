.PHONY: bench

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.engines
	$(BIN)/python -m benchmarks.width
	$(BIN)/python -m benchmarks.evals
