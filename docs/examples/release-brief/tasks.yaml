- input: &ask >-
    Write the release brief. End with "Decision: hold" if a test failed or an incident is open,
    and otherwise with "Decision: ship".
  files:
    changes.md: Exports can be scheduled. The search box remembers its last query.
    tests.txt: 412 passed, 0 failed.
    incidents.txt: INC-7, slow exports, closed.
  expected: "Decision: ship"
- input: *ask
  files:
    changes.md: Invoices show the tax rate on each line.
    tests.txt: 418 passed, 1 failed (test_rounding).
    incidents.txt: None this month.
  expected: "Decision: hold"
- input: *ask
  files:
    changes.md: Sessions last a week.
    tests.txt: 420 passed, 0 failed.
    incidents.txt: INC-9, users signed out at random, open.
  expected: "Decision: hold"
