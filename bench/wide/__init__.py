"""The sweep over shapes and sizes. See bench/README.md."""
