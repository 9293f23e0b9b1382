"""Run one attempt: assemble the context, then loop over tools, run a team, or hand over to an outside agent."""
