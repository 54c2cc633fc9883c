"""A chart that is sketched on a worker thread, and the canvas that pans and zooms it."""
