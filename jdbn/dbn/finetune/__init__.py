"""Fine-tuners: values with `tune(key, network, data) -> (network, info)`."""
