format: 1
description: At six samples each, does debate beat a vote? The single call's pass@6 is the most that any selector can reach.
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
suites:
  one investor: {branches: 1, share: 0.1}
tasks: 30
budget: {calls: 6}
examples: 2
fixed:
  prompt: Work out what the investors pay. Look up each price, show your working, and end with the total.
  settings: {max_tokens: 120, temperature: 0.7}
arms:
  - {name: single call, repeats: 6}
  - {name: vote, workflow: vote}
  - {name: debate, workflow: debate, against: vote}
