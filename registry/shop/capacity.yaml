format: 1
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
settings:
  max_tokens: 12
context:
  memory_limit: 3
