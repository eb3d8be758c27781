"""`afcore serve`: a running loop, seen and steered over HTTP.

The loop owns the main thread and never waits for a viewer. `Session` is all that the server's
thread touches.
"""
