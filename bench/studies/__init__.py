"""One module a topic. Each registers its studies with `bench.harness.study`."""
