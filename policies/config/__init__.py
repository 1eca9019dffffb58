"""The `[skipguard]` configuration section and the overrides file."""
