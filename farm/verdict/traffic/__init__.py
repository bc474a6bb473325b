"""The rules for the replies of a traffic run."""
