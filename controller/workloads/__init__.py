"""Carrying out decisions about pods. `actuator.PodActuator` and `restore` are the ways in."""
