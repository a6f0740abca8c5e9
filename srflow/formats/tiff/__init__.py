"""TIFF through tifffile: any sample type, stacks, pyramids, GeoTIFF, OME and ImageJ."""
