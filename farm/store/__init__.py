"""The archive: every logit, metric and judgement, in SQLite or PostgreSQL."""
