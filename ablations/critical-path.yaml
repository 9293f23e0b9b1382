format: 1
description: One call for each investor, side by side. Latency should follow the bound, and stop at the critical path.
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
suites:
  one branch: {branches: 1, share: 0.25}
  two branches: {branches: 2, share: 0.5}
  four branches: {branches: 4, share: 1}
only_its_suites: true
tasks: 20
budget: {calls: 4}
fixed:
  prompt: Work out what the investors pay. Look up each price, show your working, and end with the total.
  settings: {max_tokens: 40}
  files: {workflow.py: prices/workflow.py, memory/one.jsonl: prices/one-investor.jsonl}
  steps:
    - {name: parts, code: split}
    - {name: result, each: parts}
    - {name: total, code: add, sees: [result]}
arms:
  - {name: 1 worker, workers: 1}
  - {name: 2 workers, workers: 2}
  - {name: 4 workers, workers: 4}
