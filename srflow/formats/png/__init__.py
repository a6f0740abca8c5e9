"""PNG, still or animated."""
