format: 1
description: Three sources are read apart, then joined, then checked against the sources.
steps:
  - name: changes
    sees: [task.changes.md]
    ask: List what changes for users. Start with "Changes:".
    accept: [{kind: contains, value: "Changes:"}]
  - name: tests
    sees: [task.tests.txt]
    ask: Say how many tests failed, and which. Start with "Tests:".
    accept: [{kind: regex, value: 'Tests:\D*\d'}]
  - name: incidents
    sees: [task.incidents.txt]
    ask: List the incidents that are still open. Start with "Incidents:".
    accept: [{kind: contains, value: "Incidents:"}]
  - name: synthesis
    sees: [task.input, changes, tests, incidents]
    accept: [{kind: regex, value: "Decision: (ship|hold)"}]
  - name: verification
    sees: [task, synthesis]
    ask: Check each claim in the synthesis against the files, and give the brief with any mistake mended.
