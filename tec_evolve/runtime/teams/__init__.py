"""More than one agent on a task: workflows, and delegation. The single call needs none of this."""
