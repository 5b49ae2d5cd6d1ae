"""ChatGPT and every OpenAI-compatible server."""
