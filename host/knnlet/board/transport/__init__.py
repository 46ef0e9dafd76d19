"""The serial port, the raw REPL, and remote procedure calls over it."""
