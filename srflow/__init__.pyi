from .errors import ImageError as ImageError
