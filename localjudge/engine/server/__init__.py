"""The engine's interface over an inference server.

`endpoint` speaks HTTP; `openai` and `ollama` put an `api` on it; `asking` gets one request's
outcome from that; and `pool` runs many at once.
"""
