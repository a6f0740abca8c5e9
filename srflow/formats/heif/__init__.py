"""AVIF and HEIC, which share the container HEIF."""
