"""Other libraries' images, to pixels and back. No library is imported until its image is met."""
