"""What the neural agents share: inputs, networks, objectives, episodes, and the test of what they learned."""
