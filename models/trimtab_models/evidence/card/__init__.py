"""The model card: all that an officer should know of a model before it serves. `build.make_card` makes one."""
