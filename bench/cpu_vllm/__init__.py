"""vLLM's CPU build, made quick to start and given the quantized caches that it lacks.

scripts/fetch-servers installs this package beside vLLM, and makes it the `vllm` command.
"""
