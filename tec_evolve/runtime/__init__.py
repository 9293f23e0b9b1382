"""Run one attempt: assemble the context, then loop over tools or hand over to an outside agent."""
