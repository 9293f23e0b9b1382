format: 1
description: A planner hands out fixed items, or workers claim items and add subtasks. A check costs 0, 1 or 2 calls.
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
suites:
  two investors with two trades each: {branches: 2, depth: 2, share: 1}
only_its_suites: true
tasks: 10
budget: {calls: 22}
fixed:
  prompt: Work out what the investors pay. Look up each price, show your working, and end with the total.
  settings: {max_tokens: 70, temperature: 0.7}
  files: {workflow.py: prices/workflow.py, memory/trades.jsonl: prices/two-trades.jsonl}
arms:
  - {name: "planner, free check", steps: [{name: team, code: planner_0}]}
  - {name: "claiming, free check", steps: [{name: team, code: claiming_0}]}
  - {name: "planner, 1-call check", steps: [{name: team, code: planner_1}]}
  - {name: "claiming, 1-call check", steps: [{name: team, code: claiming_1}], against: "planner, 1-call check"}
  - {name: "planner, 2-call check", steps: [{name: team, code: planner_2}]}
  - {name: "claiming, 2-call check", steps: [{name: team, code: claiming_2}], against: "planner, 2-call check"}
