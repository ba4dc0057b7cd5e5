"""Long tables: any hospital's records, a row for each fact. CLIF and eICU are read by way of them."""
