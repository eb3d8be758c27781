"""picamera2, either as a camera that afcore reads or beside a program that reads it."""
