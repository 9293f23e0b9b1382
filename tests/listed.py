"""A search whose edits are listed beforehand."""

import json

# It offers the lines in offers.json, a list for each step.
LISTED = """
import json
from tec_evolve.proposing import Edit

def propose(brief):
    print("Noise on stdout")
    with open(brief.lab / "seen.txt", "a") as seen:
        print(brief.train, brief.outcomes, brief.cluster, brief.history, [one.outcomes for one in brief.tried], file=seen)
    for line in dict(enumerate(json.loads((brief.lab / "offers.json").read_text()), 1)).get(brief.step, []):
        yield Edit(brief.capacity.with_files({"prompt.md": f"{brief.capacity.prompt}{line}\\n".encode()}), f"add {line}")
"""
LONG = " Take your time." * 30


def climb(lab, *steps, options=(), status=0):
    lab.write("listed_proposer.py", LISTED)
    lab.write("offers.json", json.dumps(steps))
    return lab.json("evolve", "bot", "--proposer", "listed_proposer:propose", *options, status=status)
