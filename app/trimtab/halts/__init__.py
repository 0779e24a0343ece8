"""The kill switch, for one portfolio or all."""
