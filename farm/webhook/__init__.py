"""Tells a Slack-compatible webhook of findings and of failed sweeps."""

from farm.webhook.announcing import announce, notify
from farm.webhook.outbox import deliver
from farm.webhook.posting import webhook_url

__all__ = ["announce", "deliver", "notify", "webhook_url"]
