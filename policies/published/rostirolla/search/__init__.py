"""Finding one pod its place on the timetable."""
