"""One function for each use case. It takes a Session and options, and returns an outcome; it never prints or asks."""
