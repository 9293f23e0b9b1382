"""What keeps LiteLLM from fetching prices in the background and from loading any stray .env. Set it before import."""

LITELLM_OFFLINE = {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}
