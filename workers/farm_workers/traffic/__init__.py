"""The traffic path: seeded concurrent requests through an engine's public calls, and their replies."""
