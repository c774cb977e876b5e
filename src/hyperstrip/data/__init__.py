"""Tables, images and named data sets, read into one `Data`."""
