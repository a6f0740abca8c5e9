"""JPEG: read through libvips, and written by libjpeg-turbo on all threads."""
