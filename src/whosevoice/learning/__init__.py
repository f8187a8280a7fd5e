"""Mathematics on arrays. Nothing here knows about audio."""
