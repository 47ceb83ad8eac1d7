"""The results page and its plots, from the JSON in `bench/measured`: `python -m bench --report`."""
