"""When each row of a table is: spellings, time zones and periods."""
