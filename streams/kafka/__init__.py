"""The Kafka runtime: a Faust worker around the engine, and a local broker to try it on."""
