format: 1
description: Show all of the tables, retrieve lines from them, or let the agent open them, as less of them matters.
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
suites:
  1 row in 4: {branches: 1, share: 0.25}
  1 row in 16: {branches: 1, share: 0.0625}
  1 row in 50: {branches: 1, share: 0.02}
tasks: 30
budget: {calls: 4}
examples: 2
fixed:
  prompt: Work out what the investors pay. Look up each price, show your working, and end with the total.
  settings: {max_tokens: 40}
arms:
  - {name: everything, context: {files: everything}}
  - {name: retrieve, context: {files: retrieve, line_limit: 3}}
  - {name: progressive, context: {files: progressive}}
