"""The genetic search of Rostirolla's chapter 4, run on a few neighbouring jobs at a time."""
