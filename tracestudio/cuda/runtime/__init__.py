"""The stand-in libcudart. A forwarder in the program sends each call to `server.py`, and `calls/` answers it."""
