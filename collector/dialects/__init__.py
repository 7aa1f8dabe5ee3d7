"""One module for each way of describing an agent in spans."""
