"""The adapters that quantgate carries in its binary, and runs in a serving environment."""
