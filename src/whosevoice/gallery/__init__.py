"""Named recordings and cached voiceprints in SQLite."""
