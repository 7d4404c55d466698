"""A connection with its engine. Each engine has a folder, and `registry` lists them."""
