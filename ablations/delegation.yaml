format: 1
description: Who should divide the work? Nobody, the agent, a router, or the person who builds it.
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
suites:
  one investor: {branches: 1, share: 0.25}
  three investors: {branches: 3, share: 0.5}
only_its_suites: true
tasks: 24
budget: {calls: 8}
fixed:
  prompt: Work out what the investors pay. Look up each price, show your working, and end with the total.
  settings: {max_tokens: 100}
  files: {memory/one.jsonl: prices/one-investor.jsonl, memory/several.jsonl: prices/several-investors.jsonl}
arms:
  - {name: generalist}
  - name: delegating generalist
    prompt: >-
      Work out what the investors pay. Look up each price, show your working, and end with the total.
      You may delegate one investor's trades to a child.
    delegation: {max_launches: 3, max_calls: 1}
  - name: routed specialists
    files: {memory/router.jsonl: prices/router.jsonl}
    steps:
      - {name: route, sees: [task.input], prompt: "How many investors buy: one, or several?", uses: [memory/router.jsonl]}
      - {name: for-one, when: {route: one}, writes: answer, uses: [memory/one.jsonl]}
      - {name: for-several, when: {route: several}, writes: answer, uses: [memory/several.jsonl]}
  - name: hand-built pipeline
    files: {workflow.py: prices/workflow.py}
    steps:
      - {name: parts, code: split}
      - {name: result, each: parts, uses: [memory/one.jsonl]}
      - {name: total, code: add, sees: [result]}
