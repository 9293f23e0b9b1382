format: 1
description: Each task's verified answer is written back to memory, or not. What in the memory does the work?
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
suites:
  one investor: {branches: 1, share: 0.25}
tasks: 40
budget: {calls: 1}
fixed:
  prompt: Work out what the investors pay. Look up each price, show your working, and end with the total.
  settings: {max_tokens: 40}
  context: {memory_limit: 2}
arms:
  - {name: no write-back}
  - {name: write-back, memory: write-back}
  - {name: reset, memory: reset, against: write-back}
  - {name: removed, memory: removed, against: write-back}
  - {name: shuffled, memory: shuffled, against: write-back}
  - {name: replayed, memory: replayed, against: write-back}
