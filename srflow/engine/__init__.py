"""From an image and options to tiles: `upscaler` assembles a `pipeline`, and `tiling` runs it."""
