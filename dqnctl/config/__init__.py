"""From presets and overrides to checked settings. Nothing here imports torch."""
