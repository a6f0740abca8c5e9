import srflow.formats.libvips  # noqa: F401 (It must start libvips before a test module does.)
