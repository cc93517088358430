"""What commands print: text, tables and one kind of chart."""
