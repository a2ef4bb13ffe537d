"""The Kafka worker, and the local broker, Triton and traffic that the demo, tests and benchmarks run it with."""
