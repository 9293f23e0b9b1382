"""One way to every model: LiteLLM, or the embedded one."""
