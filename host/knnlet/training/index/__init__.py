"""The search index, which lets the board skip most rows."""
