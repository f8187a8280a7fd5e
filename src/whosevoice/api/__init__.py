"""The calls that users make. `whosevoice` exports them."""
