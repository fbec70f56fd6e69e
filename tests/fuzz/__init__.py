"""A seeded mutation fuzzer for the parsers; tools/run_fuzzer.py is its command line."""
