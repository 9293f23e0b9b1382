format: 1
description: A workflow is searched for on the first suite and replayed on the second. Does it beat a vote, or a person?
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
suites:
  two investors: {branches: 2, share: 0.5}
  three investors: {branches: 3, share: 0.5}
only_its_suites: true
tasks: 16
budget: {calls: 3}
examples: 2
fixed:
  prompt: Work out what the investors pay. Look up each price, show your working, and end with the total.
  settings: {max_tokens: 100}
arms:
  - name: step-by-step vote
    steps:
      - {name: sample, copies: 3, settings: {temperature: 0.7}}
      - {name: verdict, code: vote, sees: [sample]}
  - {name: searched, search: 3}
  - name: hand-built pipeline
    examples: 0
    files: {workflow.py: prices/workflow.py, memory/one.jsonl: prices/one-investor.jsonl}
    steps:
      - {name: parts, code: split}
      - {name: result, each: parts}
      - {name: total, code: add, sees: [result]}
