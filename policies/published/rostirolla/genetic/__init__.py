"""The genetic search of Rostirolla's chapter 4, run on a few neighbouring jobs at a time.

Fitness is alpha times the late jobs plus (1 - alpha) times the energy, each scaled to its range in
the population. `genetic` has an alpha of 0.9; `genetic-due` has 1, and stops when no job is late.
Neither looks for green power beyond keeping to the envelope. The budget is counted in work done at
a nominal speed, not by a clock, so that a simulation repeats.
"""
