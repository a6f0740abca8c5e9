"""How good an upscaled image is: its scores, and a sheet to judge it by eye."""
