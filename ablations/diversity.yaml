format: 1
description: Three samples and a vote. Does it help more to vary what they see, or who they are?
model: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
suites:
  one investor: {branches: 1, share: 0.1}
only_its_suites: true
tasks: 40
budget: {calls: 3}
examples: 2
fixed:
  prompt: Work out what the investors pay. Look up each price, show your working, and end with the total.
  settings: {max_tokens: 40, temperature: 0.7}
arms:
  - name: neither varies
    steps:
      - {name: sample, copies: 3}
      - &vote {name: verdict, code: vote, sees: [sample]}
  - name: views vary
    files: &code {workflow.py: prices/workflow.py}
    steps:
      - &given {name: given, code: as_given}
      - &reversed {name: reversed, code: reversed_rows}
      - &rotated {name: rotated, code: rotated_rows}
      - {name: first, each: given, writes: sample}
      - {name: second, each: reversed, writes: sample}
      - {name: third, each: rotated, writes: sample}
      - *vote
  - name: capacities vary
    steps:
      - {name: first, writes: sample}
      - &clerk {name: second, writes: sample, prompt: "You are a careful clerk. Copy the stock's row, then multiply."}
      - &auditor {name: third, writes: sample, prompt: "You are an auditor. Ignore every stock that nobody buys."}
      - *vote
  - name: both vary
    files: *code
    steps:
      - *given
      - *reversed
      - *rotated
      - {name: first, each: given, writes: sample}
      - {<<: *clerk, each: reversed}
      - {<<: *auditor, each: rotated}
      - *vote
